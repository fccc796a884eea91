// The host functions that read values and constants.
#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "server/host/abi/handles.h"
#include "server/host/abi/table.h"

namespace smelt::server {
namespace {

static_assert(static_cast<int>(Type::Kind::kTensor) == SMELT_VALUE_TENSOR &&
              static_cast<int>(Type::Kind::kOpaque) == SMELT_VALUE_OPAQUE);

// A hash reads this many bytes at a constant's start, middle and end.
constexpr size_t kSampleBytes = 128;
constexpr int64_t kMaxBytesToComputeForHash = 1 << 20;

const Tensor* ConstantOf(SmeltValue* value) {
  return Call::Current().session.ConstantOf(Live(value));
}

// Reading a lazy tensor directly would keep its data for as long as the model.
const Tensor* Loaded(SmeltValue* value) {
  const Tensor* tensor = ConstantOf(value);
  if (tensor == nullptr || !tensor->is_lazy()) return tensor;
  Call& call = Call::Current();
  const int64_t id = FromC(value)->id();
  if (!call.loaded.contains(id)) {
    absl::StatusOr<Tensor> loaded = tensor->Load();
    if (!loaded.ok()) {
      call.Fail(std::string(loaded.status().message()));
      return nullptr;
    }
    call.loaded.emplace(id, *std::move(loaded));
  }
  return &call.loaded.at(id);
}

template <typename T>
int64_t ReadElements(SmeltValue* value, T (Tensor::*element)(int64_t) const, T* out,
                     size_t capacity) {
  const Tensor* tensor = capacity == 0 ? ConstantOf(value) : Loaded(value);
  if (tensor == nullptr || !IsPlain(tensor->type())) return -1;
  if (std::is_integral_v<T> && IsFloat(tensor->type())) return -1;
  const int64_t count = std::min<uint64_t>(tensor->size(), capacity);
  for (int64_t i = 0; i < count; ++i) out[i] = (tensor->*element)(i);
  return tensor->size();
}

uint64_t Hash(SmeltValue* value) {
  const Tensor* tensor = ConstantOf(value);
  if (tensor == nullptr) return 0;
  if (tensor->is_lazy() && tensor->byte_size() > kMaxBytesToComputeForHash) {
    return FromC(value)->id();
  }
  std::string sample(Name(tensor->type()));
  sample += ToString(ToShape(tensor->shape()));
  const absl::StatusOr<Tensor> loaded = tensor->Load();
  if (loaded.ok() && tensor->type() != ElementType::kString) {
    const std::string_view bytes(reinterpret_cast<const char*>(loaded->bytes().data()),
                                 loaded->bytes().size());
    const size_t last = bytes.size() - std::min(bytes.size(), kSampleBytes);
    for (size_t start : {size_t{0}, last / 2, last}) sample += bytes.substr(start, kSampleBytes);
  }
  return std::hash<std::string>()(sample);
}

SmeltUse ExportUse(const Use& use) {
  return {ToC(use.node->graph()), use.node->is_return() ? nullptr : ToC(use.node),
          static_cast<size_t>(use.index)};
}

SmeltValue* DefaultOf(SmeltValue* handle) {
  const Value* input = Live(handle);
  if (input == nullptr || input->default_value() == nullptr) return nullptr;
  Call& call = Call::Current();
  Value*& constant = call.default_values[input->id()];
  if (constant == nullptr) constant = call.session.model.NewConstant(*input->default_value());
  return ToC(constant);
}

void AddConstantFunctions(SmeltHost& host) {
  host.value_is_constant = [](SmeltValue* value) -> int32_t {
    return ConstantOf(value) != nullptr;
  };
  host.constant_bytes = [](SmeltValue* value, size_t* bytes) -> const void* {
    const Tensor* tensor = Loaded(value);
    const bool has_bytes = tensor != nullptr && tensor->type() != ElementType::kString;
    *bytes = has_bytes ? tensor->bytes().size() : 0;
    return has_bytes ? tensor->bytes().data() : nullptr;
  };
  host.constant_release = [](SmeltValue* value) {
    if (value != nullptr) Call::Current().loaded.erase(FromC(value)->id());
  };
  host.constant_ints = [](SmeltValue* value, int64_t* out, size_t capacity) {
    return ReadElements(value, &Tensor::IntAt, out, capacity);
  };
  host.constant_floats = [](SmeltValue* value, double* out, size_t capacity) {
    return ReadElements(value, &Tensor::DoubleAt, out, capacity);
  };
  host.constant_hash = Hash;
  host.constants_equal = [](SmeltValue* first, SmeltValue* second) -> int32_t {
    const Tensor* a = ConstantOf(first);
    const Tensor* b = ConstantOf(second);
    if (a == nullptr || b == nullptr || a->shape() != b->shape()) return 0;
    if (a == b) return 1;
    const absl::StatusOr<Tensor> loaded[] = {a->Load(), b->Load()};
    return loaded[0].ok() && loaded[1].ok() && *loaded[0] == *loaded[1];
  };
}

}  // namespace

void AddValueFunctions(SmeltHost& host) {
  host.value_id = [](SmeltValue* value) { return value ? FromC(value)->id() + 1 : 0; };
  host.value_name = [](SmeltValue* value) {
    return Live(value) ? ToC(Live(value)->name) : SmeltString{};
  };
  host.value_producer = [](SmeltValue* value) {
    return Live(value) ? ToC(Live(value)->producer()) : nullptr;
  };
  host.value_uses = [](SmeltValue* value, SmeltUse* out, size_t capacity) {
    return Live(value) ? CopyOut(Live(value)->uses(), out, capacity, ExportUse) : 0;
  };
  host.value_is_graph_input = [](SmeltValue* value) -> int32_t {
    return Live(value) && Live(value)->is_input();
  };
  host.value_is_graph_output = [](SmeltValue* value) -> int32_t {
    return Live(value) && Live(value)->is_output();
  };
  host.value_kind = [](SmeltValue* value) {
    return Live(value) ? static_cast<SmeltValueKind>(Live(value)->type().kind) : 0;
  };
  host.value_element_type = [](SmeltValue* value) {
    return Live(value) ? static_cast<SmeltElementType>(Live(value)->type().element) : 0;
  };
  host.value_shape = [](SmeltValue* handle, SmeltDim* out, size_t capacity) -> int64_t {
    const Value* value = Live(handle);
    if (value == nullptr || !value->type().shape) return -1;
    return CopyOut(*value->type().shape, out, capacity);
  };
  host.value_contents = [](SmeltValue* handle, SmeltDim* out, size_t capacity) -> int64_t {
    const Value* value = Live(handle);
    if (value == nullptr || !value->contents()) return -1;
    if (Call::Current().session.IsParameter(*value)) return -1;
    return CopyOut(*value->contents(), out, capacity);
  };
  host.value_default = DefaultOf;
  AddConstantFunctions(host);
}

}  // namespace smelt::server
