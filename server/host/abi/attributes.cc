#include "server/host/abi/attributes.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/host/abi/handles.h"

namespace smelt::server {
namespace {

struct Exporter {
  SmeltString name;

  SmeltAttribute operator()(const int64_t& number) const {
    return {name, SMELT_ATTRIBUTE_INT, &number, 1};
  }
  SmeltAttribute operator()(const float& number) const {
    return {name, SMELT_ATTRIBUTE_FLOAT, &number, 1};
  }
  SmeltAttribute operator()(const std::string& text) const {
    return {name, SMELT_ATTRIBUTE_STRING, text.data(), text.size()};
  }
  SmeltAttribute operator()(const std::vector<int64_t>& list) const {
    return {name, SMELT_ATTRIBUTE_INTS, list.data(), list.size()};
  }
  SmeltAttribute operator()(const std::vector<float>& list) const {
    return {name, SMELT_ATTRIBUTE_FLOATS, list.data(), list.size()};
  }
  SmeltAttribute operator()(const std::vector<std::string>& list) const {
    std::vector<SmeltString> strings(list.size());
    CopyOut(list, strings.data(), strings.size());
    return {name, SMELT_ATTRIBUTE_STRINGS, Call::Current().Hold(std::move(strings)).data(),
            list.size()};
  }
  SmeltAttribute operator()(const Tensor& tensor) const {
    if (BitWidth(tensor.type()) == 0) return {name, SMELT_ATTRIBUTE_OTHER};
    const SmeltTensor view{static_cast<SmeltElementType>(tensor.type()), tensor.shape().data(),
                           tensor.shape().size(), tensor.bytes().data(), tensor.bytes().size()};
    return {name, SMELT_ATTRIBUTE_TENSOR, &Call::Current().Hold(view), 1};
  }
  template <typename Other>
  SmeltAttribute operator()(const Other& /*value*/) const {
    return {name, SMELT_ATTRIBUTE_OTHER};
  }
};

template <typename T>
std::vector<T> ListOf(const SmeltAttribute& attribute) {
  const T* first = static_cast<const T*>(attribute.data);
  return {first, first + attribute.count};
}

}  // namespace

SmeltAttribute ExportAttribute(const Attribute& attribute) {
  return std::visit(Exporter{ToC(attribute.name)}, attribute.value);
}

absl::StatusOr<Tensor> ImportTensor(const SmeltTensor& tensor) {
  const auto type = static_cast<ElementType>(tensor.element_type);
  std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.rank);
  const std::optional<int64_t> count = ElementCount(shape);
  if (BitWidth(type) == 0 || !count || std::cmp_not_equal(ByteSize(type, *count), tensor.bytes)) {
    return absl::InvalidArgumentError(absl::StrCat(tensor.bytes, " bytes are not a tensor of type ",
                                                   Name(type), ToString(ToShape(shape))));
  }
  return Tensor::Copy(type, std::move(shape), tensor.data);
}

absl::StatusOr<AttributeValue> ImportAttribute(const SmeltAttribute& attribute) {
  switch (attribute.kind) {
    case SMELT_ATTRIBUTE_INT:
      return *static_cast<const int64_t*>(attribute.data);
    case SMELT_ATTRIBUTE_FLOAT:
      return *static_cast<const float*>(attribute.data);
    case SMELT_ATTRIBUTE_STRING:
      return std::string(static_cast<const char*>(attribute.data), attribute.count);
    case SMELT_ATTRIBUTE_INTS:
      return ListOf<int64_t>(attribute);
    case SMELT_ATTRIBUTE_FLOATS:
      return ListOf<float>(attribute);
    case SMELT_ATTRIBUTE_STRINGS: {
      std::vector<std::string> strings;
      for (SmeltString text : ListOf<SmeltString>(attribute)) strings.emplace_back(FromC(text));
      return strings;
    }
    case SMELT_ATTRIBUTE_TENSOR: {
      ABSL_ASSIGN_OR_RETURN(Tensor tensor,
                            ImportTensor(*static_cast<const SmeltTensor*>(attribute.data)));
      return tensor;
    }
    default:
      return absl::InvalidArgumentError(
          absl::StrCat("the attribute \"", FromC(attribute.name), "\" has no value to set"));
  }
}

absl::StatusOr<Attributes> ImportAttributes(std::span<const SmeltAttribute> given,
                                            Attributes base) {
  for (const SmeltAttribute& attribute : given) {
    if (attribute.kind == SMELT_ATTRIBUTE_NONE) {
      base.Erase(FromC(attribute.name));
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(AttributeValue value, ImportAttribute(attribute));
    base.Set(FromC(attribute.name), std::move(value));
  }
  return base;
}

}  // namespace smelt::server
