// Cuts a stream where its content says, so that an edit changes only the chunks that it touches.
// docs/grpc.md has the rule, which clients and servers must share.
#ifndef SDK_SUPPORT_CHUNKER_H_
#define SDK_SUPPORT_CHUNKER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace smelt {

// A smaller file travels whole.
inline constexpr int64_t kLeastChunkedBytes = 1 << 20;
// As many as a request has room for: some 29 GB of a file.
inline constexpr size_t kMostChunks = 300'000;

class Chunker {
 public:
  static constexpr size_t kSmallest = 32 << 10;
  static constexpr size_t kLargest = 512 << 10;

  using Sink = std::function<absl::Status(uint64_t digest, std::string_view chunk)>;

  explicit Chunker(Sink sink) : sink_(std::move(sink)) {}

  absl::Status Add(std::string_view bytes);
  absl::Status Finish();

 private:
  // How many of `bytes` complete the open chunk, or npos.
  size_t FindEnd(std::string_view bytes);
  absl::Status Emit(std::string_view chunk);

  const Sink sink_;
  std::string open_;  // the start of a chunk, from earlier calls
  uint64_t rolling_ = 0;
};

}  // namespace smelt

#endif  // SDK_SUPPORT_CHUNKER_H_
