#ifndef SERVER_STORE_BLOB_ID_H_
#define SERVER_STORE_BLOB_ID_H_

#include <cstdint>
#include <string>

namespace smelt::server {

struct BlobId {
  std::string sha256;
  int64_t size = 0;
};

}  // namespace smelt::server

#endif  // SERVER_STORE_BLOB_ID_H_
