#include "sdk/client/local_chunks.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "absl/status/status_macros.h"
#include "sdk/support/chunker.h"

namespace smelt {

void LocalChunks::Note(uint64_t digest, int64_t offset, size_t size) {
  if (places_.size() < kMostChunks)
    places_.try_emplace(digest, Place{paths_.size() - 1, offset, size});
}

absl::Status LocalChunks::Add(const std::string& path, const ChunkSink& on_read) {
  std::error_code ignored;
  if (std::ranges::count(paths_, path) > 0 || !std::filesystem::is_regular_file(path, ignored)) {
    return absl::OkStatus();
  }
  const absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  if (!file.ok()) return absl::OkStatus();
  paths_.push_back(path);
  int64_t end = 0;
  Chunker chunker([&](uint64_t digest, std::string_view chunk) {
    Note(digest, std::exchange(end, end + std::ssize(chunk)), chunk.size());
    return absl::OkStatus();
  });
  for (std::string bytes; file->Read(kChunkBytes, bytes).ok() && !bytes.empty();) {
    ABSL_RETURN_IF_ERROR(on_read(bytes));
    ABSL_RETURN_IF_ERROR(chunker.Add(bytes));
  }
  return chunker.Finish();
}

void LocalChunks::Add(const std::string& path, const v1::OfferChunksRequest& chunks) {
  if (std::ranges::count(paths_, path) > 0) return;
  paths_.push_back(path);
  int64_t offset = 0;
  for (int i = 0; i < chunks.digests_size(); offset += chunks.sizes(i++)) {
    Note(chunks.digests(i), offset, chunks.sizes(i));
  }
}

void LocalChunks::ListIn(v1::DownloadRequest& request) const {
  for (const auto& [digest, place] : places_) request.add_held(digest);
}

absl::Status LocalChunks::Read(uint64_t digest, std::string& bytes) {
  const auto found = places_.find(digest);
  if (found == places_.end()) return absl::DataLossError("the server names an unknown chunk");
  const auto& [path, offset, size] = found->second;
  if (last_read_.path() != paths_[path]) {
    last_read_ = File::Open(paths_[path], O_RDONLY).value_or(File());
  }
  const absl::Status status = last_read_.ReadAt(offset, size, bytes);
  return status.ok() ? status : absl::DataLossError(paths_[path] + " has changed");
}

}  // namespace smelt
