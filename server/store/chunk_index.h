// Which parts of a new blob an identity's other blobs have.
//
// Blobs stay whole. Each that came with its chunks has a list of them, whose name also holds its
// sketch: the least of the digests. Blobs that share many chunks share some of those, so the names
// alone say which few lists are worth reading.
//
// A list is its sender's word. A false one can spoil only that identity's uploads, which then fail
// their SHA-256.
#ifndef SERVER_STORE_CHUNK_INDEX_H_
#define SERVER_STORE_CHUNK_INDEX_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace smelt::server {

// As a list stores it.
struct Chunk {
  uint64_t digest;
  int64_t size;
};

struct HeldPart {
  int64_t offset;
  int64_t size;
  BlobId source;
  int64_t source_offset;
};

// Returns the parts in order, and keeps the list for later blobs.
absl::StatusOr<std::vector<HeldPart>> OfferChunks(Store& store, std::string_view identity,
                                                  const BlobId& blob,
                                                  std::span<const Chunk> chunks);

}  // namespace smelt::server

#endif  // SERVER_STORE_CHUNK_INDEX_H_
