// The folders that one generation of workers loads its plugins from.
#ifndef SERVER_SERVICE_PLUGIN_FOLDERS_H_
#define SERVER_SERVICE_PLUGIN_FOLDERS_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/support/file.h"
#include "server/service/config.h"

namespace smelt::server {

// The bundled plugins, then the operator's. Those are loaded from copies, so that overwriting them
// harms neither a running worker nor one that starts later. A private daemon makes no copies.
class PluginFolders {
 public:
  static absl::StatusOr<PluginFolders> Snapshot(const Config& config, TemporaryPath space);

  const std::vector<std::string>& folders() const { return folders_; }

  // `text` with the paths of the copies turned back into those that the operator knows.
  std::string WithOriginalPaths(std::string_view text) const;

 private:
  explicit PluginFolders(TemporaryPath space) : space_(std::move(space)) {}

  TemporaryPath space_;
  std::vector<std::string> folders_;
  std::vector<std::pair<std::string, std::string>> originals_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_PLUGIN_FOLDERS_H_
