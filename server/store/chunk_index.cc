#include "server/store/chunk_index.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <set>
#include <string>
#include <unordered_map>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "server/store/layout.h"

namespace smelt::server {
namespace {

// Finds a blob that has a fifth of the chunks 97 times in 100, and fits a file's name.
constexpr size_t kSketchedChunks = 16;
constexpr size_t kMostSources = 4;
constexpr size_t kMostCandidates = 32;  // of which the others' blobs may be gone

struct Candidate {
  std::string name;
  BlobId blob;
  int64_t likeness;
};

struct Source {
  size_t blob;
  int64_t offset;
  int64_t size;
};

struct Sources {
  std::vector<BlobId> blobs;
  std::unordered_map<uint64_t, Source> by_digest;
};

std::string Abridged(uint64_t digest) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(digest), absl::kZeroPad8));
}

// SHA256-SIZE-ABRIDGED-ABRIDGED...
std::string NameOf(const BlobId& blob, std::span<const Chunk> chunks) {
  std::set<uint64_t> least;
  for (const Chunk& chunk : chunks) {
    least.insert(chunk.digest);
    if (least.size() > kSketchedChunks) least.erase(std::prev(least.end()));
  }
  std::string name = absl::StrCat(blob.sha256, "-", blob.size);
  for (const uint64_t digest : least) absl::StrAppend(&name, "-", Abridged(digest));
  return name;
}

// The likeliest first. A blob that is a small part of the new one has none of its least digests,
// so all of the new one's count.
std::vector<Candidate> Rank(const std::vector<std::string>& names, std::span<const Chunk> chunks) {
  std::set<std::string, std::less<>> wanted;
  for (const Chunk& chunk : chunks) wanted.insert(Abridged(chunk.digest));
  std::vector<Candidate> candidates;
  for (const std::string& name : names) {
    const std::vector<std::string_view> words = absl::StrSplit(name, '-');
    int64_t size = 0;
    if (words.size() < 2 || !absl::SimpleAtoi(words[1], &size)) continue;
    const int64_t likeness = std::count_if(words.begin() + 2, words.end(),
                                           [&](auto word) { return wanted.contains(word); });
    if (likeness > 0) candidates.push_back({name, {std::string(words[0]), size}, likeness});
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::likeness);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  return candidates;
}

void AddSource(const BlobId& blob, std::string_view list, Sources& sources) {
  int64_t offset = 0;
  for (Chunk chunk; list.size() >= sizeof chunk; list.remove_prefix(sizeof chunk)) {
    std::memcpy(&chunk, list.data(), sizeof chunk);
    sources.by_digest.try_emplace(chunk.digest, Source{sources.blobs.size(), offset, chunk.size});
    offset += chunk.size;
  }
  sources.blobs.push_back(blob);
}

std::vector<HeldPart> Match(std::span<const Chunk> chunks, const Sources& sources) {
  std::vector<HeldPart> parts;
  int64_t end = 0;
  for (const Chunk& chunk : chunks) {
    const int64_t offset = std::exchange(end, end + chunk.size);
    const auto found = sources.by_digest.find(chunk.digest);
    if (found == sources.by_digest.end() || found->second.size != chunk.size) continue;
    const HeldPart part = {offset, chunk.size, sources.blobs[found->second.blob],
                           found->second.offset};
    HeldPart* last = parts.empty() ? nullptr : &parts.back();
    if (last != nullptr && last->offset + last->size == offset &&
        last->source.sha256 == part.source.sha256 &&
        last->source_offset + last->size == part.source_offset) {
      last->size += chunk.size;
    } else {
      parts.push_back(part);
    }
  }
  return parts;
}

}  // namespace

absl::StatusOr<std::vector<HeldPart>> OfferChunks(Store& store, std::string_view identity,
                                                  const BlobId& blob,
                                                  std::span<const Chunk> chunks) {
  ABSL_RETURN_IF_ERROR(CheckBlobId(blob));
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<std::string> names,
      store.notes().List(layout::Key(layout::Owner(identity), layout::kChunks, "")));
  Sources sources;
  for (const Candidate& candidate : Rank(names, chunks)) {
    if (sources.blobs.size() == kMostSources) break;
    if (!store.Find(identity, candidate.blob).ok()) continue;
    const auto list = store.GetSmall(identity, layout::kChunks, candidate.name);
    if (list.ok()) AddSource(candidate.blob, *list, sources);
  }
  // Without room for the list, the upload says what is wrong.
  store
      .PutSmall(identity, layout::kChunks, NameOf(blob, chunks),
                {reinterpret_cast<const char*>(chunks.data()), chunks.size_bytes()})
      .IgnoreError();
  return Match(chunks, sources);
}

}  // namespace smelt::server
