// SHA-256 digests, as 64 lower-case hexadecimal digits.
#ifndef SDK_SUPPORT_SHA256_H_
#define SDK_SUPPORT_SHA256_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sdk/support/file.h"

struct evp_md_ctx_st;

namespace smelt {

// Files are read, and travel, in pieces of at most this size.
inline constexpr size_t kChunkBytes = 1 << 20;

// Takes the next piece of a stream. An error ends the stream.
using ChunkSink = std::function<absl::Status(std::string_view)>;

inline ChunkSink WritingTo(const File& file) {
  return [&file](std::string_view chunk) { return file.Write(chunk); };
}

class Sha256 {
 public:
  Sha256();
  ~Sha256();

  void Update(std::string_view data);
  // Hashes `data` on another thread, if it is large, while `sink` takes it.
  absl::Status Update(std::string_view data, const ChunkSink& sink);
  // Hashes the rest of `file`. Each piece also goes to `sink`, if there is one, while another
  // thread hashes it, so a checked copy takes no longer than a plain one.
  absl::Status Update(const File& file, const ChunkSink& sink = nullptr);
  std::string Finish();

 private:
  class Helper;

  // Each Start needs a Wait, until which `data` must last.
  void Start(std::string_view data);
  void Wait();

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
  std::unique_ptr<Helper> helper_;
};

std::string Sha256Of(std::string_view data);
absl::StatusOr<std::string> Sha256OfFile(const std::string& path, const ChunkSink& sink = nullptr);

}  // namespace smelt

#endif  // SDK_SUPPORT_SHA256_H_
