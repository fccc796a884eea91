// Puts a bundle in a folder where another may be in use. The manifest in place always lists a whole
// set of files, none of which changes while it does:
//
//   manifest.json lists     meanwhile
//   the old files           the new ones get a second name, in a hidden folder
//   the hidden ones         the old files go, and the new ones take their names
//   the new files           the hidden folder goes
//
// Exchanging the whole folder would be simpler, but it may be a mount point, be mounted in a
// container, or hold other files.
#ifndef SDK_CLIENT_BUNDLE_DESTINATION_H_
#define SDK_CLIENT_BUNDLE_DESTINATION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/client/staging.h"

namespace smelt {

// A new folder, an empty one, or a bundle.
absl::StatusOr<Staging> StageBundle(const std::string& path);

// The paths of those in the folder, if it holds a bundle.
std::vector<std::string> FilesInBundle(const std::string& path);

// The old bundle's own files all go.
absl::Status CommitBundle(Staging& staging);

}  // namespace smelt

#endif  // SDK_CLIENT_BUNDLE_DESTINATION_H_
