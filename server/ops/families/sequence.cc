// Sequences and optionals whose items are known when the model is compiled. Whatever makes one
// expands to a SequenceConstruct or an Optional, and whatever reads one looks at that node's
// inputs, which leaves it dead.
#include <algorithm>

#include "server/ops/families/families.h"

namespace smelt::server::ops {
namespace {

constexpr int64_t kLongestSequence = 4096;

Exprs Items(Call& c) {
  const Node* list = c[0].value()->producer();
  if (list == nullptr || !list->Is("SequenceConstruct"))
    Unsupported("the sequence's length is not fixed");
  Exprs items;
  for (Value* item : list->inputs()) items.emplace_back(c, item);
  return items;
}

// `last` is the largest position there is.
int64_t Position(Expr position, int64_t length, int64_t last) {
  const std::optional<Ints> known = position.KnownInts();
  if (!known || known->size() != 1) Unsupported("the position is not a constant");
  const int64_t index = known->front();
  if (index < -length || index > last)
    Invalid("the position ", index, " is outside a sequence of ", length);
  return index < 0 ? index + length : index;
}

void SequenceRule(Call& c) {
  const ElementType element = c.Has(0) ? c[0].element() : c.Element("dtype", kFloat32);
  c.YieldType(Type::SequenceOf(Type::TensorOf(element)));
}

Exprs ExpandSplitToSequence(Call& c) {
  const Expr x = c[0];
  const int64_t axis = c.Int("axis", 0);
  Dims sizes;
  if (c.Has(1) && c[1].rank() == 1) {
    sizes = c[1].ReadDims();
  } else {
    const Dim chunk = c.Has(1) ? c[1].ReadDim() : 1;
    c.RequireLessEqual(1, chunk, "the size of a part");
    const std::optional<int64_t> count = CeilDiv(x.dim(axis), chunk).constant();
    if (!count || *count > kLongestSequence)
      Unsupported("the number of parts is not a small constant");
    for (int64_t i = 0; i < *count; ++i) sizes.push_back(Min(chunk, x.dim(axis) - chunk * i));
  }
  Exprs parts;
  if (!sizes.empty())
    parts = c.Emit("Split", {x, c.Vector(sizes)}, {{"axis", axis}}, static_cast<int>(sizes.size()));
  if (!c.Has(1) && !c.Flag("keepdims", true)) {
    for (Expr& part : parts) part = Squeeze(part, axis);
  }
  return c.Op("SequenceConstruct", parts, {{"dtype", static_cast<int64_t>(x.element())}});
}

Exprs ExpandSequenceAt(Call& c) {
  const Exprs items = Items(c);
  return items[Position(c[1], std::ssize(items), std::ssize(items) - 1)];
}

Exprs ExpandSequenceInsert(Call& c) {
  Exprs items = Items(c);
  const int64_t length = std::ssize(items);
  items.insert(items.begin() + (c.Has(2) ? Position(c[2], length, length) : length), c[1]);
  return c.Op("SequenceConstruct", items);
}

Exprs ExpandSequenceErase(Call& c) {
  Exprs items = Items(c);
  const int64_t length = std::ssize(items);
  const int64_t index = Position(c.Has(1) ? c[1] : c.Scalar(kInt64, -1), length, length - 1);
  const ElementType element = items[index].element();
  items.erase(items.begin() + index);
  return c.Op("SequenceConstruct", items, {{"dtype", static_cast<int64_t>(element)}});
}

Exprs ExpandConcatFromSequence(Call& c) {
  return c.Flag("new_axis") ? Stack(Items(c), c.Int("axis")) : Concat(Items(c), c.Int("axis"));
}

void OptionalRule(Call& c) {
  const Type* declared = c.attributes().Get<Type>("type");
  c.YieldType(Type::OptionalOf(c.Has(0) ? c[0].value()->type() : declared ? *declared : Type{}));
}

// Left out if the optional is empty. ONNX also takes a plain tensor or sequence for a full one.
Expr Element(Call& c) {
  if (!c.Has(0)) return {};
  const Value& value = *c[0].value();
  if (value.producer() != nullptr && value.producer()->Is("Optional"))
    return {c, value.producer()->input(0)};
  if (!value.type().is_tensor() && value.type().kind != Type::Kind::kSequence) {
    Unsupported("whether the optional is empty is not fixed");
  }
  return c[0];
}

}  // namespace

Family SequenceFamily() {
  return {
      {.name = "SequenceConstruct", .op_class = kOpaque, .infer = SequenceRule},
      {"ConcatFromSequence", kOpaque, ExpandConcatFromSequence},
      {"SequenceAt", kOpaque, ExpandSequenceAt},
      {"SequenceEmpty", kOpaque,
       [](Call& c) -> Exprs { return c.Op("SequenceConstruct", {}, c.attributes()); }},
      {"SequenceErase", kOpaque, ExpandSequenceErase},
      {"SequenceInsert", kOpaque, ExpandSequenceInsert},
      {"SequenceLength", kOpaque,
       [](Call& c) -> Exprs { return c.Scalar(kInt64, std::ssize(Items(c))); }},
      {"SplitToSequence", kOpaque, ExpandSplitToSequence},

      {.name = "Optional", .op_class = kOpaque, .infer = OptionalRule},
      {"OptionalGetElement", kOpaque,
       [](Call& c) -> Exprs {
         Check(static_cast<bool>(Element(c)), "the optional is empty");
         return Element(c);
       }},
      {"OptionalHasElement", kOpaque,
       [](Call& c) -> Exprs { return c.Scalar(kBool, Element(c) ? 1 : 0); }},
  };
}

}  // namespace smelt::server::ops
