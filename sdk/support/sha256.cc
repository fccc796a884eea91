#include "sdk/support/sha256.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>
#include <semaphore>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"

namespace smelt {

// One thread for all the pieces: a new one for each tends to start on its creator's core.
class Sha256::Helper {
 public:
  explicit Helper(Sha256& hash)
      : thread_([this, &hash] {
          for (given_.acquire(); !data_.empty(); given_.acquire()) {
            hash.Update(data_);
            done_.release();
          }
        }) {}
  ~Helper() { Start({}); }

  void Start(std::string_view data) {
    data_ = data;
    is_busy_ = true;
    given_.release();
  }
  void Wait() {
    if (std::exchange(is_busy_, false)) done_.acquire();
  }

 private:
  std::binary_semaphore given_{0};
  std::binary_semaphore done_{0};
  std::string_view data_;
  bool is_busy_ = false;
  std::jthread thread_;
};

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr);
}

void Sha256::Update(std::string_view data) {
  EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

Sha256::~Sha256() = default;

void Sha256::Start(std::string_view data) {
  if (data.size() <= kChunkBytes / 2) return Update(data);
  if (helper_ == nullptr) helper_ = std::make_unique<Helper>(*this);
  helper_->Start(data);
}

void Sha256::Wait() {
  if (helper_ != nullptr) helper_->Wait();
}

absl::Status Sha256::Update(std::string_view data, const ChunkSink& sink) {
  Start(data);
  const absl::Cleanup wait = [this] { Wait(); };
  return sink(data);
}

absl::Status Sha256::Update(const File& file, const ChunkSink& sink) {
  // Large enough that waking a thread costs little beside hashing it.
  constexpr size_t kBlockBytes = 4 * kChunkBytes;
  const size_t block_bytes = std::min<size_t>(kBlockBytes, file.Size() + 1);
  std::array<std::string, 2> blocks;
  const absl::Cleanup wait = [this] { Wait(); };
  for (int turn = 0;; turn ^= 1) {
    ABSL_RETURN_IF_ERROR(file.Read(block_bytes, blocks[turn]));
    Wait();
    const std::string_view block = blocks[turn];
    if (block.empty()) return absl::OkStatus();
    Start(block);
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
