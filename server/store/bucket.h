// Object storage that replicas share.
#ifndef SERVER_STORE_BUCKET_H_
#define SERVER_STORE_BUCKET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace smelt::server {

// An object appears whole or not at all. A missing one is NotFound. A failure that may pass is
// Unavailable, so that clients try again, and one that needs an operator is FailedPrecondition.
class Bucket {
 public:
  virtual ~Bucket() = default;

  virtual absl::StatusOr<int64_t> Size(const std::string& key) = 0;
  virtual absl::Status Get(const std::string& key, const std::string& to_path) = 0;
  virtual absl::Status Put(const std::string& key, const std::string& from_path) = 0;
  virtual absl::Status Delete(const std::string& key) = 0;
  // What follows "FOLDER/" in the keys, up to the next '/'.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& folder) = 0;

  // Whether the last read and the last write went well.
  virtual bool Works() const = 0;
  // If not, tries one, as no client may come to a daemon that is not ready.
  virtual void Recover() = 0;
};

inline constexpr std::string_view kS3Scheme = "s3://";

struct S3Options {
  std::string endpoint;  // empty for AWS itself
  bool path_style = false;
  // "supported" sends checksums with every request that can have one; "required" only where S3
  // demands them, for servers that do not know the newer kinds.
  std::string checksums = "supported";
};

// `url` is "s3://BUCKET" or "s3://BUCKET/PREFIX". Credentials and the region come from the AWS
// SDK's usual sources. Fails if the bucket does not answer.
absl::StatusOr<std::unique_ptr<Bucket>> OpenS3Bucket(std::string_view url,
                                                     const S3Options& options);

}  // namespace smelt::server

#endif  // SERVER_STORE_BUCKET_H_
