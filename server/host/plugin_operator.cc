#include "server/host/plugin_operator.h"

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "server/host/call.h"
#include "server/host/rewrite/draft.h"

namespace smelt::server {
namespace {

// By SmeltOperatorClass.
constexpr OpClass kClasses[] = {OpClass::kOpaque,   OpClass::kElementwise, OpClass::kBroadcast,
                                OpClass::kMovement, OpClass::kReduction,   OpClass::kContraction};

absl::Status Infer(const SmeltOperator& op, const OpRegistry& ops, Node& node) {
  const Session session{ops, node.graph()->model()};
  const Options none;
  Call call(session, none);
  call.node_to_type = &node;
  const SmeltResult result = call.Run(op.infer, op.data, node);
  // Declining says that the operands do not fit.
  return result == SMELT_DECLINED ? absl::InvalidArgumentError(call.reason) : call.StatusOf(result);
}

// Runs `expand` or `evaluate`, and leaves in the graph what its outputs need.
absl::StatusOr<std::vector<Value*>> BuildOutputs(SmeltNodeCallback callback, const void* data,
                                                 const OpRegistry& ops, Node& node) {
  const Session session{ops, node.graph()->model()};
  const Options none;
  Draft draft(session, *node.graph(), &node, /*lowered=*/true);
  std::vector<Value*> outputs(node.outputs().size());
  Call call(session, none);
  call.draft = &draft;
  call.outputs = &outputs;
  const SmeltResult result = call.Run(callback, data, node);
  absl::Status status = call.StatusOf(result == SMELT_OK && call.refused ? SMELT_DECLINED : result);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.output(i) != nullptr && outputs[i] == nullptr) {
      status.Update(absl::InternalError("its definition did not set every output"));
    }
  }
  for (Value* output : outputs) {
    if (status.ok() && output != nullptr) draft.Keep(output);
  }
  draft.Discard();
  ABSL_RETURN_IF_ERROR(status);
  return outputs;
}

absl::StatusOr<std::vector<Tensor>> EvaluateOn(const SmeltOperator& op, const OpRegistry& ops,
                                               const Node& node, std::span<const Tensor> inputs) {
  if (!node.bodies().empty()) return absl::UnimplementedError("it has a body");
  Model scratch;
  NodeSpec spec{.op_type = node.op_type(),
                .attributes = node.attributes(),
                .num_outputs = static_cast<int>(node.outputs().size()),
                .domain = node.domain()};
  for (const Tensor& input : inputs) {
    const bool left_out = input.type() == ElementType::kUndefined;
    spec.inputs.push_back(left_out ? nullptr : scratch.NewConstant(input));
  }
  Node& copy = *scratch.graph().AddNode(std::move(spec));
  ABSL_RETURN_IF_ERROR(Infer(op, ops, copy));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value*> outputs,
                        BuildOutputs(op.evaluate, op.data, ops, copy));
  std::vector<Tensor> tensors;
  for (const Value* output : outputs) {
    if (output->constant() == nullptr) return absl::InternalError("`evaluate` gave no constant");
    tensors.push_back(*output->constant());
  }
  return tensors;
}

}  // namespace

OpDefinition DefinitionOf(const LoadedOperator& loaded, const OpRegistry& ops) {
  const SmeltOperator& op = loaded.definition;
  const auto index = static_cast<size_t>(op.op_class);
  OpDefinition definition{.domain = op.domain,
                          .op_type = op.type,
                          .op_class = kClasses[index < std::size(kClasses) ? index : 0],
                          .pure = op.is_pure != 0,
                          .infer = [op, &ops](Node& node) { return Infer(op, ops, node); }};
  if (op.expand != nullptr) {
    definition.expand = [op, &ops](Node& node) {
      return BuildOutputs(op.expand, op.data, ops, node);
    };
  }
  if (op.evaluate != nullptr) {
    definition.evaluate = [op, &ops](const Node& node, std::span<const Tensor> inputs) {
      return EvaluateOn(op, ops, node, inputs);
    };
  }
  return definition;
}

}  // namespace smelt::server
