// The inputs that a result is verified on, and what the original makes of them.
#ifndef SERVER_PIPELINE_JOB_VERIFY_TRIALS_H_
#define SERVER_PIPELINE_JOB_VERIFY_TRIALS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/graph/model.h"
#include "server/ops/registry.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::server {

struct Trial {
  std::map<std::string, int64_t> dims;
  // One for each graph input; of undefined type where its default is used.
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

// Tries several sizes for each symbolic dimension, and keeps those that `original` runs at.
// InvalidArgument if the user's inputs do not fit it; Unimplemented, with the cause, if it cannot
// be run at all.
absl::StatusOr<std::vector<Trial>> MakeTrials(const OpRegistry& ops, const Model& original,
                                              const v1::Verification& request);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_VERIFY_TRIALS_H_
