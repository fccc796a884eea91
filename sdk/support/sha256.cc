#include "sdk/support/sha256.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>
#include <future>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"

namespace smelt {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr);
}

void Sha256::Update(std::string_view data) {
  EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

absl::Status Sha256::Update(std::string_view data, const ChunkSink& sink) {
  std::future<void> hashing =
      std::async(data.size() > kChunkBytes / 2 ? std::launch::async : std::launch::deferred,
                 [this, data] { Update(data); });
  absl::Status status = sink(data);
  hashing.get();
  return status;
}

absl::Status Sha256::Update(const File& file, const ChunkSink& sink) {
  // Large enough that starting a thread costs little beside hashing it.
  constexpr size_t kBlockBytes = 4 * kChunkBytes;
  const size_t block_bytes = std::min<size_t>(kBlockBytes, file.Size() + 1);
  std::array<std::string, 2> blocks;
  std::future<void> hashing;
  for (int turn = 0;; turn ^= 1) {
    ABSL_RETURN_IF_ERROR(file.Read(block_bytes, blocks[turn]));
    if (hashing.valid()) hashing.get();
    const std::string_view block = blocks[turn];
    if (block.empty()) return absl::OkStatus();
    hashing = std::async(block.size() > kChunkBytes ? std::launch::async : std::launch::deferred,
                         [this, block] { Update(block); });
    for (size_t start = 0; sink && start < block.size(); start += kChunkBytes) {
      ABSL_RETURN_IF_ERROR(sink(block.substr(start, kChunkBytes)));
    }
  }
}

std::string Sha256::Finish() {
  std::array<unsigned char, 32> digest = {};
  EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

std::string Sha256Of(std::string_view data) {
  Sha256 hash;
  hash.Update(data);
  return hash.Finish();
}

absl::StatusOr<std::string> Sha256OfFile(const std::string& path, const ChunkSink& sink) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  Sha256 hash;
  ABSL_RETURN_IF_ERROR(hash.Update(file, sink));
  return hash.Finish();
}

}  // namespace smelt
