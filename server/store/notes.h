// The small files of a store that change, by their keys in layout.h. With a bucket they lie only
// there, as a copy could be out of date.
#ifndef SERVER_STORE_NOTES_H_
#define SERVER_STORE_NOTES_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/bucket.h"

namespace smelt::server {

class Notes {
 public:
  // `bucket` may be null. `scratch` starts the names of temporary files.
  Notes(std::string root, Bucket* bucket, std::string scratch)
      : root_(std::move(root)), bucket_(bucket), scratch_(std::move(scratch)) {}

  absl::StatusOr<std::string> Read(const std::string& key) const;
  // Readers see the old content or the new.
  absl::Status Write(const std::string& key, std::string_view content) const;
  // It need not exist.
  absl::Status Remove(const std::string& key) const;
  absl::StatusOr<std::vector<std::string>> List(std::string_view folder) const;

 private:
  std::string PathOf(std::string_view key) const;

  const std::string root_;
  Bucket* const bucket_;
  const std::string scratch_;
};

}  // namespace smelt::server

#endif  // SERVER_STORE_NOTES_H_
