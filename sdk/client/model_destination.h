// Puts an optimized model where another may be, which may be the input.
//
// One rename replaces the model, after its data is in place. Any copy of the old model names the
// old data file, so other data never gets that name: it goes in OUT.DIGEST.data instead of
// OUT.data. Smelt knows its own data files by a mark at their end, which no tensor covers.
#ifndef SDK_CLIENT_MODEL_DESTINATION_H_
#define SDK_CLIENT_MODEL_DESTINATION_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/client/model_files.h"
#include "sdk/client/staging.h"

namespace smelt {

absl::StatusOr<Staging> StageModel(const std::string& path, const ModelFiles& input);

// The model at `path`, if there is one, and its data files.
std::vector<std::string> FilesOfModel(const std::string& path);

// Gives a staged model's data file another name.
absl::Status RenameDataIn(const std::string& model, const std::string& data_file);

struct PlacedModel {
  std::string data_file;           // its name; empty if there is none
  std::vector<std::string> notes;  // of the old data files that stay
};

// `staging` holds the model `name`, and perhaps NAME.data with this SHA-256.
absl::StatusOr<PlacedModel> CommitModel(Staging& staging, const std::string& name,
                                        std::string_view data_digest, const ModelFiles& input);

}  // namespace smelt

#endif  // SDK_CLIENT_MODEL_DESTINATION_H_
