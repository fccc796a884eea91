// Output that appears whole or not at all.
#ifndef SDK_CLIENT_STAGING_H_
#define SDK_CLIENT_STAGING_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/support/file.h"

namespace smelt {

// Files are written under a hidden name, on their destination's file system. Unless Commit is
// called, nothing is left of them.
class Staging {
 public:
  // For files that go in `folder`, which need not exist yet. Fails if it could not be written.
  static absl::StatusOr<Staging> Open(const std::string& folder);
  // For the folder of `file`, once it is clear that a file can have that name.
  static absl::StatusOr<Staging> OpenBeside(const std::string& file);

  // Where to write the file `name`, a relative path.
  absl::StatusOr<std::string> PathFor(const std::string& name);

  // A new folder appears at once. In an existing one, the `obsolete` files go and others stay, and
  // `keystone`, the file that refers to the rest, is absent while they change.
  absl::Status Commit(std::string_view keystone = "",
                      const std::vector<std::string>& obsolete = {});

 private:
  Staging(std::string folder, TemporaryPath hidden)
      : folder_(std::move(folder)), hidden_(std::move(hidden)) {}

  std::string folder_;
  TemporaryPath hidden_;
  std::vector<std::string> names_;
};

// The last part of a path.
std::string FileName(std::string_view path);

}  // namespace smelt

#endif  // SDK_CLIENT_STAGING_H_
