#include "sdk/runtime/inputs.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "sdk/runtime/element_type.h"
#include "sdk/runtime/failure.h"

namespace smelt::runtime {
namespace {

std::span<const int64_t> Shape(const DLTensor& tensor) {
  return {tensor.shape, static_cast<size_t>(std::max(tensor.ndim, 0))};
}

std::string DescribeShape(std::span<const int64_t> sizes, std::span<const std::string> names = {}) {
  std::string text = "[";
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (axis > 0) text += ", ";
    if (names.empty() || sizes[axis] != kAnySize) {
      text += std::to_string(sizes[axis]);
    } else {
      text += names[axis].empty() ? "?" : names[axis];
    }
  }
  return text + ']';
}

std::string DescribeGiven(const DLTensor& tensor) {
  for (const ElementType& element : kElementTypes) {
    if (SameType(element.type, tensor.dtype)) return element.name + DescribeShape(Shape(tensor));
  }
  return "an unsupported type in shape " + DescribeShape(Shape(tensor));
}

[[noreturn]] void Refuse(const TensorSpec& spec, const std::string& problem) {
  throw Failure(SMELT_RT_INVALID_ARGUMENT, "input " + Quoted(spec.name) + ' ' + problem);
}

bool IsDense(const DLTensor& tensor) {
  if (tensor.strides == nullptr) return true;
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

// With a known size, each copy is one move.
template <size_t kBytes>
std::byte* CopySpaced(const std::byte* from, int64_t stride, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i, from += stride * int64_t{kBytes}, to += kBytes)
    std::memcpy(to, from, kBytes);
  return to;
}

// Copies the axes from `axis` on, and returns the end of what it wrote.
std::byte* CopyStrided(const DLTensor& tensor, int axis, const std::byte* from, std::byte* to) {
  const int64_t element = ElementBytes(tensor.dtype);
  if (axis == tensor.ndim) return std::copy_n(from, element, to);
  if (axis == tensor.ndim - 1) {
    const int64_t stride = tensor.strides[axis], count = tensor.shape[axis];
    if (stride == 1) return std::copy_n(from, element * count, to);
    if (element == 1) return CopySpaced<1>(from, stride, count, to);
    if (element == 2) return CopySpaced<2>(from, stride, count, to);
    if (element == 4) return CopySpaced<4>(from, stride, count, to);
    if (element == 8) return CopySpaced<8>(from, stride, count, to);
  }
  for (int64_t i = 0; i < tensor.shape[axis]; ++i) {
    to = CopyStrided(tensor, axis + 1, from + i * tensor.strides[axis] * element, to);
  }
  return to;
}

}  // namespace

std::string Describe(const TensorSpec& spec) {
  return spec.type_name + DescribeShape(spec.sizes, spec.size_names);
}

size_t DenseBytes(DLDataType type, std::span<const int64_t> shape) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  int64_t bytes = ElementBytes(type);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      throw Failure(SMELT_RT_OUT_OF_RESOURCES,
                    "no memory holds a tensor of shape " + DescribeShape(shape));
    }
  }
  return bytes;
}

Inputs::Inputs(std::span<const TensorSpec> specs, DLDeviceType device, bool guarded)
    : specs_(specs), device_(device), guarded_(guarded) {
  std::map<std::string, Origin> named;
  for (size_t input = 0; input < specs.size(); ++input) {
    first_dims_.push_back(origins_.size());
    for (const std::string& name : specs[input].size_names) {
      const Origin here{input, origins_.size()};
      origins_.push_back(name.empty() ? here : named.try_emplace(name, here).first->second);
    }
  }
}

void Inputs::Bind(Tensors tensors) {
  dims_.clear();
  data_.clear();
  place_ = kDLCPU;
  for (size_t input = 0; input < specs_.size(); ++input) {
    const TensorSpec& spec = specs_[input];
    if (const DLTensor* tensor = tensors[input]) {
      CheckAndAppendDims(spec, *tensor);
      data_.push_back(DenseData(spec, *tensor));
    } else {
      if (!spec.optional) Refuse(spec, "is missing: expected " + Describe(spec));
      dims_.insert(dims_.end(), spec.sizes.begin(), spec.sizes.end());
      data_.push_back(nullptr);
    }
  }
}

void Inputs::CheckAndAppendDims(const TensorSpec& spec, const DLTensor& tensor) {
  const auto mismatch = [&](const std::string& detail) {
    Refuse(spec, "must be " + Describe(spec) + detail + ", but is " + DescribeGiven(tensor));
  };
  if (!SameType(tensor.dtype, spec.type) || tensor.ndim != std::ssize(spec.sizes)) mismatch("");
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    const int64_t size = tensor.shape[axis];
    if (size < 0 || (spec.sizes[axis] != kAnySize && spec.sizes[axis] != size)) mismatch("");
    const Origin origin = origins_[dims_.size()];
    dims_.push_back(size);
    if (size != dims_[origin.dim]) {
      mismatch(" with " + spec.size_names[axis] + " = " + std::to_string(dims_[origin.dim]) +
               " as in " + Quoted(specs_[origin.input].name));
    }
  }
}

const void* Inputs::DenseData(const TensorSpec& spec, const DLTensor& tensor) {
  const DLDeviceType device = tensor.device.device_type;
  const bool on_device = device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost;
  if (on_device && (device != device_ || tensor.device.device_id != 0)) {
    Refuse(spec, device_ == kDLCPU ? "is not in the processor's memory"
                                   : "is neither in the processor's memory nor on device 0");
  }
  if (on_device) place_ = device;
  const size_t bytes = DenseBytes(tensor.dtype, Shape(tensor));
  if (bytes > 0 && tensor.data == nullptr) Refuse(spec, "has no data");
  const size_t element = ElementBytes(tensor.dtype);
  const std::byte* data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
  const bool aligned = reinterpret_cast<uintptr_t>(data) % element == 0;
  if (on_device && bytes > 0) {
    if (!IsDense(tensor)) Refuse(spec, "is on a device, and so must be contiguous");
    return data;
  }
  // An empty tensor may have null data, which the module would take for one that is left out.
  if (bytes > 0 && aligned && !guarded_ && IsDense(tensor)) return data;

  copies_.push_back(guarded_ ? Buffer::AllocateGuarded(bytes, element) : Buffer::Allocate(bytes));
  std::byte* copy = copies_.back().data();
  if (bytes == 0 || IsDense(tensor)) {
    std::copy_n(data, bytes, copy);
  } else {
    CopyStrided(tensor, 0, data, copy);
  }
  return copy;
}

std::span<const int64_t> Inputs::ShapeOf(size_t input) const {
  return std::span(dims_).subspan(first_dims_[input], specs_[input].sizes.size());
}

std::string Inputs::DescribeShapes() const {
  std::string text;
  std::span<const int64_t> dims = dims_;
  for (const TensorSpec& spec : specs_) {
    if (!spec.optional) {
      if (!text.empty()) text += ", ";
      text += Quoted(spec.name) + ' ' + DescribeShape(dims.first(spec.sizes.size()));
    }
    dims = dims.subspan(spec.sizes.size());
  }
  return text;
}

}  // namespace smelt::runtime
