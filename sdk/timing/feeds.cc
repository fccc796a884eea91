#include "sdk/timing/feeds.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sdk/support/command_line.h"

namespace smelt {
namespace {

// Empty for a fixed size.
std::string NameOfSize(const SmeltRtTensorInfo& info, int64_t axis) {
  if (info.size_names[axis] != nullptr) return info.size_names[axis];
  return info.sizes[axis] < 0 ? absl::StrCat(info.name, "[", axis, "]") : "";
}

absl::Status UnknownDim(std::string_view name, const NamedSizes& sizes) {
  const auto key = [](std::string* out, const auto& entry) { *out += entry.first; };
  return absl::InvalidArgumentError(
      absl::StrCat("the bundle has no dimension \"", name, "\"; it has ",
                   sizes.empty() ? "none" : absl::StrJoin(sizes, ", ", key)));
}

// An element's bits, at the low end.
uint64_t InventElement(DLDataType type, uint32_t random) {
  const float value = static_cast<float>(random) / 0x1p31F - 1;
  if (type.code == kDLBfloat) return std::bit_cast<uint32_t>(value) >> 16;
  if (type.code != kDLFloat) return 1;
  if (type.bits == 64) return std::bit_cast<uint64_t>(double{value});
  if (type.bits == 32) return std::bit_cast<uint32_t>(value);
  return (random >> 16 & 0x8bff) | 0x3000;  // a random sign and fraction, and an exponent below 0
}

absl::Status Fill(Array& array) {
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(array.type, array.shape));
  array.bytes.resize(bytes);
  const int element = array.type.bits / 8;
  uint32_t random = 0;
  for (int64_t at = 0; at < bytes; at += element) {
    random = random * 1664525 + 1013904223;
    const uint64_t bits = InventElement(array.type, random);
    std::memcpy(&array.bytes[at], &bits, element);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<size_t> Feeds::PositionOf(std::string_view input) const {
  std::vector<std::string_view> names;
  for (const SmeltRtTensorInfo* info : bundle_.inputs()) names.emplace_back(info->name);
  const size_t position = std::ranges::find(names, input) - names.begin();
  if (position == names.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the bundle has no input \"", input, "\"; it has ",
                     names.empty() ? "none" : absl::StrJoin(names, ", ")));
  }
  if (arrays_[position]) return UsageError(absl::StrCat(input, " is given twice"));
  return position;
}

absl::Status Feeds::Give(std::string_view input, Array array) {
  ABSL_ASSIGN_OR_RETURN(const size_t position, PositionOf(input));
  arrays_[position] = std::move(array);
  return absl::OkStatus();
}

absl::Status Feeds::GiveShape(std::string_view input, std::vector<int64_t> shape) {
  ABSL_ASSIGN_OR_RETURN(const size_t position, PositionOf(input));
  return Fill(arrays_[position].emplace(Array{bundle_.inputs()[position]->type, std::move(shape)}));
}

absl::Status Feeds::Invent(const std::string& folder, const NamedSizes& dims) {
  NamedSizes sizes;
  std::set<std::string> fixed;
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const SmeltRtTensorInfo& info = *bundle_.inputs()[i];
    for (int64_t axis = 0; axis < info.rank; ++axis) {
      const std::string name = NameOfSize(info, axis);
      if (name.empty()) continue;
      int64_t& size = sizes.try_emplace(name, 1).first->second;
      if (!arrays_[i] || axis >= std::ssize(arrays_[i]->shape)) continue;
      size = arrays_[i]->shape[axis];
      fixed.insert(name);
    }
  }
  for (const auto& [name, size] : dims) {
    if (!sizes.contains(name)) return UnknownDim(name, sizes);
    sizes[name] = size;
    fixed.insert(name);
  }
  ABSL_RETURN_IF_ERROR(FitToBundle(folder, fixed, sizes));

  for (size_t i = 0; i < arrays_.size(); ++i) {
    const SmeltRtTensorInfo& info = *bundle_.inputs()[i];
    if (arrays_[i] || info.optional) continue;
    Array& array = arrays_[i].emplace(Array{info.type});
    for (int64_t axis = 0; axis < info.rank; ++axis) {
      const std::string name = NameOfSize(info, axis);
      array.shape.push_back(name.empty() ? info.sizes[axis] : sizes[name]);
    }
    ABSL_RETURN_IF_ERROR(Fill(array));
  }
  return absl::OkStatus();
}

std::vector<const DLTensor*> Feeds::Tensors() {
  views_.resize(arrays_.size());
  std::vector<const DLTensor*> tensors(arrays_.size());
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (arrays_[i]) tensors[i] = &(views_[i] = arrays_[i]->View());
  }
  return tensors;
}

std::string DescribeTensor(const SmeltRtTensorInfo& info, const DLTensor& tensor) {
  return absl::StrCat(info.type_name, "[",
                      absl::StrJoin(tensor.shape, tensor.shape + tensor.ndim, ", "), "]");
}

}  // namespace smelt
