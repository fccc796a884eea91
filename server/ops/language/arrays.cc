#include "server/ops/language/arrays.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "server/ops/language/error.h"

namespace smelt::server::ops {
namespace {

constexpr int64_t kLongestRun = 4096;
constexpr int64_t kLargestResult = int64_t{1} << 36;

template <int64_t kWidth>
void CopyRun(const Run& run, std::byte* to, const std::byte* from) {
  const int64_t to_step = run.steps[0] * kWidth;
  const int64_t from_step = run.steps[1] * kWidth;
  to += run.offsets[0] * kWidth;
  from += run.offsets[1] * kWidth;
  if (to_step == kWidth && from_step == kWidth) {
    std::memcpy(to, from, run.length * kWidth);
    return;
  }
  for (int64_t i = 0, end = run.length; i < end; ++i) {
    std::memcpy(to + i * to_step, from + i * from_step, kWidth);
  }
}

}  // namespace

Ints Strides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (int64_t i = std::ssize(shape) - 1; i > 0; --i) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Ints BroadcastStrides(const Ints& shape, int64_t rank) {
  Ints strides = Strides(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

int64_t Extent(const Ints& shape, int64_t begin, int64_t end) {
  int64_t product = 1;
  for (int64_t i = begin; i < end; ++i) product *= shape[i];
  return product;
}

void ForEachRun(const Ints& shape, const std::vector<Ints>& strides,
                const std::function<void(const Run&)>& visit) {
  if (std::count(shape.begin(), shape.end(), 0) > 0) return;
  const size_t operands = strides.size();

  // The last axes make one row, for as long as every operand steps evenly through them.
  Run run{0, Ints(operands, 0), Ints(operands, 0)};
  int64_t row = 1;
  int64_t outer = std::ssize(shape);
  for (; outer > 0; --outer) {
    const int64_t axis = outer - 1;
    if (shape[axis] == 1) continue;
    bool even = true;
    for (size_t k = 0; k < operands; ++k) {
      if (row == 1) run.steps[k] = strides[k][axis];
      even = even && strides[k][axis] == run.steps[k] * row;
    }
    if (!even) break;
    row *= shape[axis];
  }

  Ints index(outer, 0);
  Ints starts(operands, 0);
  for (int64_t axis = 0; axis >= 0;) {
    for (int64_t done = 0; done < row; done += kLongestRun) {
      run.length = std::min(kLongestRun, row - done);
      for (size_t k = 0; k < operands; ++k) run.offsets[k] = starts[k] + done * run.steps[k];
      visit(run);
    }
    for (axis = outer - 1; axis >= 0; --axis) {
      const int64_t move = ++index[axis] < shape[axis] ? 1 : 1 - shape[axis];
      for (size_t k = 0; k < operands; ++k) starts[k] += move * strides[k][axis];
      if (move == 1) break;
      index[axis] = 0;
    }
  }
}

Output::Output(ElementType element, const Ints& shape) : width_(ByteSize(element, 1)) {
  const std::optional<int64_t> count = ElementCount(shape);
  if (!count || *count > kLargestResult / width_) {
    Unsupported("a result of shape ", ToString(ToShape(shape)), " is too large to evaluate");
  }
  void* data = nullptr;
  tensor_ = Tensor::Allocate(element, shape, &data);
  data_ = static_cast<std::byte*>(data);
}

void Output::Copy(int64_t offset, const Tensor& from, int64_t from_offset, int64_t count) {
  std::copy_n(from.bytes().data() + from_offset * width_, count * width_, data_ + offset * width_);
}

void Output::Store(int64_t offset, std::span<const double> values) {
  const int64_t count = std::ssize(values);
  Copy(offset, Tensor::FromDoubles(tensor_.type(), {count}, values), 0, count);
}

void Output::Store(int64_t offset, std::span<const int64_t> values) {
  const int64_t count = std::ssize(values);
  Copy(offset, Tensor::FromInts(tensor_.type(), {count}, values), 0, count);
}

void Output::CopyBlock(const Ints& shape, int64_t offset, const Ints& strides, const Tensor& from,
                       int64_t from_offset, const Ints& from_strides) {
  const auto copy = width_ == 1   ? CopyRun<1>
                    : width_ == 2 ? CopyRun<2>
                    : width_ == 4 ? CopyRun<4>
                                  : CopyRun<8>;
  const std::byte* source = from.bytes().data();
  ForEachRun(shape, {strides, from_strides}, [&](const Run& run) {
    copy(run, data_ + offset * width_, source + from_offset * width_);
  });
}

template <typename T>
std::vector<T> Load(const Tensor& tensor, int64_t offset, int64_t count) {
  const int64_t width = ByteSize(tensor.type(), 1);
  const Tensor part = Tensor::View(tensor.type(), {count},
                                   tensor.bytes().subspan(offset * width, count * width), nullptr);
  if constexpr (std::is_same_v<T, double>) {
    return part.ToDoubles();
  } else {
    return part.ToInts();
  }
}
template std::vector<double> Load(const Tensor&, int64_t, int64_t);
template std::vector<int64_t> Load(const Tensor&, int64_t, int64_t);

Tensor Strided(const Tensor& x, const Ints& shape, const Ints& strides, int64_t offset) {
  Output out(x.type(), shape);
  out.CopyBlock(shape, 0, Strides(shape), x, offset, strides);
  return out.tensor();
}

Tensor Transposed(const Tensor& x, const Ints& perm) {
  const Ints from = Strides(x.shape());
  Ints shape, strides;
  for (int64_t axis : perm) {
    shape.push_back(x.shape()[axis]);
    strides.push_back(from[axis]);
  }
  return Strided(x, shape, strides);
}

Tensor Concatenated(std::span<const Tensor> parts, int64_t axis) {
  Ints shape = parts[0].shape();
  for (const Tensor& part : parts.subspan(1)) shape[axis] += part.shape()[axis];
  Output out(parts[0].type(), shape);
  const Ints strides = Strides(shape);
  int64_t offset = 0;
  for (const Tensor& part : parts) {
    out.CopyBlock(part.shape(), offset, strides, part, 0, Strides(part.shape()));
    offset += part.shape()[axis] * strides[axis];
  }
  return out.tensor();
}

Tensor Padded(const Tensor& x, const Ints& pads, const Tensor& value) {
  const int64_t rank = x.rank();
  Ints shape = x.shape();
  for (int64_t i = 0; i < rank; ++i) shape[i] += pads[i] + pads[rank + i];
  const Ints strides = Strides(shape);
  const Ints from_strides = Strides(x.shape());
  Ints kept(rank);
  int64_t offset = 0, from_offset = 0;
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t added = std::max<int64_t>(pads[i], 0);
    const int64_t cropped = added - pads[i];
    kept[i] = std::max<int64_t>(std::min(x.shape()[i] - cropped, shape[i] - added), 0);
    offset += added * strides[i];
    from_offset += cropped * from_strides[i];
  }
  Output out(x.type(), shape);
  out.CopyBlock(shape, 0, strides, value, 0, Ints(rank, 0));
  out.CopyBlock(kept, offset, strides, x, from_offset, from_strides);
  return out.tensor();
}

Tensor Windowed(const Tensor& x, const Ints& shape, const Ints& strides, const Ints& dilations) {
  Ints steps = Strides(x.shape());
  for (size_t i = 0; i < strides.size(); ++i) {
    steps.push_back(steps[2 + i] * dilations[i]);
    steps[2 + i] *= strides[i];
  }
  return Strided(x, shape, steps);
}

}  // namespace smelt::server::ops
