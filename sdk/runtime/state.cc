#include "sdk/runtime/state.h"

#include <algorithm>
#include <utility>

#include "sdk/runtime/failure.h"

namespace smelt::runtime {
namespace {

using enum StateSpec::Kind;

// The caches of a model move together, and so can share huge pages.
class Slab {
 public:
  explicit Slab(bool is_guarded) : is_guarded_(is_guarded) {}

  // Gives `tensor` memory for its capacity, on its device. `more` tensors may follow.
  void Fill(Tensor& tensor, size_t more) {
    const size_t bytes = tensor.BytesFor(tensor.axis, tensor.capacity);
    tensor.memory = tensor.device ? AllocateOnDevice(tensor.device, bytes) : Take(bytes, more);
  }

 private:
  std::shared_ptr<void> Take(size_t bytes, size_t more) {
    constexpr size_t kLargest = 64 << 20;
    if (is_guarded_) return Shared(Buffer::AllocateGuarded(bytes, SMELT_MODULE_ALIGNMENT));
    bytes += SMELT_MODULE_ALIGNMENT - bytes % SMELT_MODULE_ALIGNMENT;
    if (bytes > left_) {
      left_ = bytes * (1 + std::min(more, kLargest / bytes));
      block_ = Shared(Buffer::Allocate(left_));
    }
    left_ -= bytes;
    return {block_, static_cast<std::byte*>(block_.get()) + left_};
  }

  bool is_guarded_;
  std::shared_ptr<void> block_;
  size_t left_ = 0;
};

// With zeros for the rows that are new.
Tensor WithRows(const Tensor& tensor, int64_t axis, int64_t rows) {
  Tensor changed = tensor;
  changed.shape[axis] = rows;
  if (rows == tensor.shape[axis] || (tensor.has_room() && rows <= tensor.capacity)) return changed;
  changed = Tensor::Zeros(tensor.type, changed.shape);
  CopyRows(tensor, changed, axis);
  return changed;
}

bool IsEmpty(const Tensor& tensor) { return std::ranges::count(tensor.shape, 0) > 0; }

}  // namespace

State::State(const Manifest& manifest, std::vector<StateSpec> pairs, std::vector<Tensor> given)
    : fixed_(std::make_shared<Fixed>(manifest, std::move(pairs), std::move(given))) {}

bool State::Feeds(size_t input) const {
  return fixed_->given[input] || std::ranges::count(fixed_->pairs, input, &StateSpec::input) > 0;
}

// Zeros, with no rows yet. A free size is as the output or another input has it, or else 1.
Tensor State::First(const StateSpec& pair, Tensors inputs) const {
  if (fixed_->given[pair.input]) return fixed_->given[pair.input];
  const std::vector<TensorSpec>& specs = fixed_->manifest.inputs;
  const TensorSpec& spec = specs[pair.input];
  std::vector<int64_t> shape = spec.sizes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != kAnySize) continue;
    const std::vector<int64_t>& given_back = fixed_->manifest.outputs[pair.output].sizes;
    const bool is_told = given_back.size() == shape.size() && given_back[axis] != kAnySize;
    shape[axis] = axis == pair.axis ? 0 : is_told ? given_back[axis] : 1;
    if (axis == pair.axis && pair.kind == kGrows) continue;
    for (size_t other = 0; other < specs.size() && !spec.size_names[axis].empty(); ++other) {
      const std::vector<std::string>& names = specs[other].size_names;
      const auto same = std::ranges::find(names, spec.size_names[axis]);
      if (same != names.end() && inputs[other] != nullptr &&
          inputs[other]->ndim == std::ssize(names))
        shape[axis] = std::max<int64_t>(inputs[other]->shape[same - names.begin()], 0);
    }
  }
  return Tensor::Zeros(spec.type, std::move(shape));
}

void State::Run(Context& context, const SmeltRtRunOptions& options, Step step,
                std::vector<const DLTensor*> inputs, std::span<DLManagedTensorVersioned*> outputs) {
  const auto& [manifest, pairs, given] = *fixed_;
  std::vector<DLTensor> views(inputs.size());
  const auto feed = [&](size_t input, const Tensor& tensor) {
    inputs[input] = &(views[input] = tensor.View());
  };
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input] == nullptr && given[input]) feed(input, given[input]);
  }
  std::vector<Tensor> before = tensors_;
  for (size_t i = before.size(); i < pairs.size(); ++i) before.push_back(First(pairs[i], inputs));
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto& [input, output, kind, axis, only_adds] = pairs[i];
    if (kind == kWritten && step.rows >= 0 && manifest.inputs[input].sizes[axis] == kAnySize)
      before[i] = WithRows(before[i], axis, step.rows);
    feed(input, before[i]);
  }

  std::vector<Tensor> after(pairs.size());
  Slab slab(context.bundle().guarded());
  Keeper keeper{.rows_to_read = std::move(step.rows_to_read)};
  for (const StateSpec& pair : pairs) keeper.rows_to_read[pair.output] = INT64_MAX;
  keeper.extend = [&](size_t input, size_t output, int64_t axis, std::span<const int64_t> shape,
                      const Keeper::Copier& copy) -> const Tensor* {
    const size_t i = std::ranges::find(pairs, input, &StateSpec::input) - pairs.begin();
    if (i == pairs.size() || pairs[i].output != output) return nullptr;
    Tensor& next = after[i] = before[i];
    next.shape.assign(shape.begin(), shape.end());
    // It must leave alone the rows that a failed run must go back to.
    const bool only_adds = step.rows >= 0 || pairs[i].only_adds;
    if (next.axis == axis && shape[axis] <= next.capacity && only_adds) return &next;
    const bool is_fixed = manifest.inputs[input].sizes[axis] != kAnySize || !only_adds;
    next.axis = axis;
    next.capacity = std::max(shape[axis], is_fixed        ? 0
                                          : step.room > 0 ? step.room
                                                          : 2 * shape[axis]);
    next.device = context.cache_device();
    slab.Fill(next, pairs.size() - i - 1);
    copy(before[i], next);
    return &next;
  };
  context.Run(inputs, outputs, options, &keeper);

  for (size_t i = 0; i < pairs.size(); ++i) {
    Tensor result = Tensor::Adopt(std::exchange(outputs[pairs[i].output], nullptr));
    if (!after[i]) after[i] = pairs[i].kind == kConstant && IsEmpty(result) ? before[i] : result;
  }
  tensors_ = std::move(after);
}

void State::Clear() { tensors_.clear(); }

void State::Truncate(int64_t rows, int64_t length) {
  std::vector<Tensor> shorter = tensors_;
  for (size_t i = 0; i < shorter.size(); ++i) {
    const auto& [input, output, kind, axis, only_adds] = fixed_->pairs[i];
    if (kind == kReplaced || (kind == kGrows && shorter[i].shape[axis] != length)) {
      throw Failure(
          SMELT_RT_INVALID_ARGUMENT,
          "the state " + Quoted(fixed_->manifest.inputs[input].name) +
              " does not keep a row for each token, so the sequence can only be truncated "
              "to 0; fork it where you may want to go back");
    }
    if (kind == kGrows) shorter[i] = WithRows(shorter[i], axis, rows);
  }
  tensors_ = std::move(shorter);
}

State State::Fork() const {
  State fork = *this;
  Slab slab(false);
  for (size_t i = 0; i < tensors_.size(); ++i) {
    Tensor& own = fork.tensors_[i];
    if (!own.has_room()) continue;
    slab.Fill(own, tensors_.size() - i - 1);
    CopyRows(tensors_[i], own, own.axis);
  }
  return fork;
}

}  // namespace smelt::runtime
