// Building nodes and constants.
//
// Types are inferred, and nodes on constants are folded, so a pass does no tensor arithmetic of its
// own. A builder that refuses (the opset lacks the form, or the types do not fit) gives a null
// value. So do all after it, and the next replacement declines with the first one's reason.
#ifndef SMELT_PLUGIN_BUILDER_H_
#define SMELT_PLUGIN_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "smelt/plugin/context.h"
#include "smelt/plugin/graph.h"

namespace smelt {

using Attributes = std::vector<Attribute>;
using Values = std::vector<Value>;

class Builder : public Context {
 public:
  using Context::Context;

  // graph.Build("Softmax", {x}, {{"axis", -1}})
  Value Build(std::string_view op, const Values& inputs, const Attributes& attributes = {}) {
    return BuildMany(op, inputs, attributes, 1)[0];
  }
  Values BuildMany(std::string_view op, const Values& inputs, const Attributes& attributes,
                   size_t output_count) {
    return BuildNode({.op = abi::ToC(op), .output_count = output_count}, inputs, attributes);
  }

  // A node that stays although its inputs are constants, as the Cast of a weight stored in f16
  // must. No pass folds it.
  Value BuildPinned(std::string_view op, const Values& inputs, const Attributes& attributes = {}) {
    return BuildNode({.op = abi::ToC(op), .output_count = 1, .is_pinned = 1}, inputs,
                     attributes)[0];
  }

  // Lets operators of a further domain be built. Gives the model's own version if it has one.
  int64_t ImportDomain(std::string_view domain, int64_t version = 1) {
    return abi::host->import_domain(call(), abi::ToC(domain), version);
  }

  // The node's operator, attributes and bodies on other inputs, with `changes` to its attributes.
  Value Clone(Node node, const Values& inputs, const Attributes& changes = {}) {
    return CloneMany(node, inputs, changes)[0];
  }
  Values CloneMany(Node node, const Values& inputs, const Attributes& changes = {}) {
    const size_t output_count = node.output_count() > 0 ? node.output_count() : 1;
    return BuildNode({.like = node.handle(), .output_count = output_count}, inputs, changes);
  }

  // The outputs of a node on constants, whatever their size. Large ones are computed when read.
  Values Evaluate(Node node) {
    Values outputs(node.output_count());
    abi::host->build_evaluated(call(), node.handle(), abi::ArrayOf<SmeltValue*>(outputs.data()));
    return outputs;
  }

  // A copy of the body's nodes on `inputs`; gives its outputs.
  Values Inline(Graph body, const Values& inputs = {}) {
    Values outputs(body.outputs().size());
    abi::host->build_inlined(call(), body.handle(), Handles(inputs), inputs.size(),
                             abi::ArrayOf<SmeltValue*>(outputs.data()));
    return outputs;
  }

  Value Constant(ElementType type, const std::vector<int64_t>& shape,
                 std::span<const std::byte> bytes) {
    const SmeltTensor tensor{static_cast<SmeltElementType>(type), shape.data(), shape.size(),
                             bytes.data(), bytes.size()};
    return Value(abi::host->build_constant(call(), &tensor));
  }
  // Of rank 0.
  Value Scalar(ElementType type, double number) {
    return Cast(Constant(ElementType::kF64, {}, std::as_bytes(std::span(&number, 1))), type);
  }
  Value Int(int64_t number) {
    return Constant(ElementType::kI64, {}, std::as_bytes(std::span(&number, 1)));
  }
  // Of rank 1.
  Value Ints(const std::vector<int64_t>& numbers) {
    return Constant(ElementType::kI64, {std::ssize(numbers)}, std::as_bytes(std::span(numbers)));
  }

  // An int64 tensor that holds the dimensions at run time: a constant, or computed from shapes.
  Value Dims(const std::vector<Dim>& dims) { return Dims(dims, {std::ssize(dims)}); }
  Value Dims(const std::vector<Dim>& dims, const std::vector<int64_t>& shape) {
    return Value(abi::host->build_dims(call(), abi::ArrayOf<const SmeltDim>(dims.data()),
                                       shape.data(), shape.size()));
  }

  Value Add(Value a, Value b) { return Build("Add", {a, b}); }
  Value Sub(Value a, Value b) { return Build("Sub", {a, b}); }
  Value Mul(Value a, Value b) { return Build("Mul", {a, b}); }
  Value Div(Value a, Value b) { return Build("Div", {a, b}); }
  Value MatMul(Value a, Value b) { return Build("MatMul", {a, b}); }
  Value Cast(Value x, ElementType to) {
    return x.element_type() == to ? x : Build("Cast", {x}, {{"to", to}});
  }
  Value Concat(const Values& parts, int64_t axis) {
    return Build("Concat", parts, {{"axis", axis}});
  }
  Value Transpose(Value x, const std::vector<int64_t>& perm) {
    return Build("Transpose", {x}, {{"perm", perm}});
  }
  // As in ONNX, 0 copies the input's size and -1 takes what is left.
  Value Reshape(Value x, const std::vector<int64_t>& shape) {
    return Build("Reshape", {x, Ints(shape)});
  }
  // To exactly these sizes, of which any may be 0 at run time. Needs opset 14.
  Value ReshapeTo(Value x, const std::vector<Dim>& shape) {
    return Build("Reshape", {x, Dims(shape)}, {{"allowzero", 1}});
  }
  Value Squeeze(Value x, const std::vector<int64_t>& axes) {
    return Build("Squeeze", {x, Ints(axes)});
  }
  Value Unsqueeze(Value x, const std::vector<int64_t>& axes) {
    return Build("Unsqueeze", {x, Ints(axes)});
  }
  Value Slice(Value x, int64_t axis, int64_t start, int64_t end) {
    return Build("Slice", {x, Ints({start}), Ints({end}), Ints({axis})});
  }

 protected:
  static SmeltValue* const* Handles(const Values& values) {
    return abi::ArrayOf<SmeltValue* const>(values.data());
  }
  static std::vector<SmeltAttribute> ToC(const Attributes& attributes) {
    std::vector<SmeltAttribute> all(attributes.size());
    for (size_t i = 0; i < all.size(); ++i) all[i] = attributes[i].ToC();
    return all;
  }

 private:
  Values BuildNode(SmeltNodeSpec spec, const Values& inputs, const Attributes& attributes) {
    const std::vector<SmeltAttribute> c_attributes = ToC(attributes);
    spec.struct_size = sizeof spec;
    spec.inputs = Handles(inputs);
    spec.input_count = inputs.size();
    spec.attributes = c_attributes.data();
    spec.attribute_count = c_attributes.size();
    Values outputs(spec.output_count);
    abi::host->build_node(call(), &spec, abi::ArrayOf<SmeltValue*>(outputs.data()));
    return outputs;
  }
};

}  // namespace smelt

#endif  // SMELT_PLUGIN_BUILDER_H_
