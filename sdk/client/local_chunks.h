// The chunks of files on this machine, which a download then need not bring.
#ifndef SDK_CLIENT_LOCAL_CHUNKS_H_
#define SDK_CLIENT_LOCAL_CHUNKS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sdk/support/sha256.h"
#include "smelt/v1/blobs.pb.h"

namespace smelt {

class LocalChunks {
 public:
  // A file that cannot be read adds nothing. `on_read` may stop the reading with an error.
  absl::Status Add(const std::string& path, const ChunkSink& on_read);
  // One that has already been cut.
  void Add(const std::string& path, const v1::OfferChunksRequest& chunks);

  void ListIn(v1::DownloadRequest& request) const;
  // DataLoss if it is not there any more.
  absl::Status Read(uint64_t digest, std::string& bytes);

 private:
  struct Place {
    size_t path;
    int64_t offset;
    size_t size;
  };

  void Note(uint64_t digest, int64_t offset, size_t size);

  std::vector<std::string> paths_;
  std::map<uint64_t, Place> places_;
  File last_read_;
};

}  // namespace smelt

#endif  // SDK_CLIENT_LOCAL_CHUNKS_H_
