// Where a job's result goes, checked before the job runs so that no work and no file is lost.
#ifndef SDK_CLIENT_DESTINATION_H_
#define SDK_CLIENT_DESTINATION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/client/model_files.h"
#include "sdk/client/staging.h"

namespace smelt {

struct Destination {
  Staging staging;
  // See Staging::Commit.
  std::string keystone;
  std::vector<std::string> obsolete;
};

// May be the input itself.
absl::StatusOr<Destination> ModelDestination(const std::string& path, const ModelFiles& input);

// A new folder, an empty one, or a bundle, whose own files all go.
absl::StatusOr<Destination> BundleDestination(const std::string& path);

}  // namespace smelt

#endif  // SDK_CLIENT_DESTINATION_H_
