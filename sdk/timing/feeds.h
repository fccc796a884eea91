// The inputs of a run: given, or made up.
#ifndef SDK_TIMING_FEEDS_H_
#define SDK_TIMING_FEEDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sdk/timing/array.h"
#include "sdk/timing/size_rules.h"
#include "smelt/runtime_cpp.h"

namespace smelt {

class Feeds {
 public:
  explicit Feeds(const rt::Bundle& bundle) : bundle_(bundle), arrays_(bundle.inputs().size()) {}

  absl::Status Give(std::string_view input, Array array);
  absl::Status GiveShape(std::string_view input, std::vector<int64_t> shape);

  // Makes up every required input that is still missing: floats from -1 to 1, and ones for other
  // types, which suit both masks and indices. A size that neither `dims` nor the inputs so far
  // decide is as near 1 as the rules in `folder` allow.
  absl::Status Invent(const std::string& folder, const NamedSizes& dims);

  // For Context::Run; valid until the next call of a method.
  std::vector<const DLTensor*> Tensors();

 private:
  // Of an input that has no array yet.
  absl::StatusOr<size_t> PositionOf(std::string_view input) const;

  const rt::Bundle& bundle_;
  std::vector<std::optional<Array>> arrays_;
  std::vector<DLTensor> views_;
};

// Such as "float32[1, 128]".
std::string DescribeTensor(const SmeltRtTensorInfo& info, const DLTensor& tensor);

}  // namespace smelt

#endif  // SDK_TIMING_FEEDS_H_
