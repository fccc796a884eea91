#include "server/onnx/region_functions.h"

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "server/onnx/errors.h"
#include "server/onnx/protos.h"
#include "server/onnx/schemas.h"

namespace smelt::server {
namespace {

// Names values by their place, so that equal bodies give equal bytes.
class FunctionWriter {
 public:
  FunctionWriter(onnx::FunctionProto& function, std::vector<Value*>& arguments)
      : function_(function), arguments_(arguments) {}

  absl::Status Write(const Graph& body, int64_t opset) {
    for (const Value* input : body.inputs()) function_.add_input(Define(input));
    for (const Node* node : body.nodes()) {
      if (!node->bodies().empty()) {
        return Invalid("it holds ", node->Describe(), ", which has a subgraph");
      }
      ABSL_ASSIGN_OR_RETURN(const NodeSpec spec, ToWrittenForm(*node, opset));
      onnx::NodeProto proto;
      proto.set_op_type(spec.op_type);
      proto.set_domain(spec.domain);
      if (!node->overload.empty()) proto.set_overload(node->overload);
      for (Value* input : spec.inputs) {
        ABSL_ASSIGN_OR_RETURN(*proto.add_input(), Read(input));
      }
      for (const Value* output : node->outputs()) proto.add_output(Define(output));
      for (const Attribute& attribute : spec.attributes) {
        ABSL_RETURN_IF_ERROR(WriteAttribute(attribute, *proto.add_attribute()));
      }
      *function_.add_node() = std::move(proto);
    }
    for (Value* output : body.outputs()) {
      ABSL_ASSIGN_OR_RETURN(*function_.add_output(), Read(output));
    }
    return absl::OkStatus();
  }

 private:
  std::string Define(const Value* value) {
    if (value == nullptr) return "";
    const std::string name = absl::StrCat("v", names_.size());
    return names_[value] = name;
  }

  absl::StatusOr<std::string> Read(Value* value) {
    if (value == nullptr) return "";
    if (names_.contains(value)) return names_[value];
    std::string name = Define(value);
    // Inference needs to see axes and shapes.
    if (value->constant()->size() > 1 && !value->contents()) {
      arguments_.push_back(value);
      function_.add_input(name);
      return name;
    }
    onnx::NodeProto& constant = *function_.add_node();
    constant.set_op_type("Constant");
    constant.add_output(name);
    ABSL_RETURN_IF_ERROR(WriteAttribute({"value", *value->constant()}, *constant.add_attribute()));
    return name;
  }

  onnx::FunctionProto& function_;
  std::vector<Value*>& arguments_;
  absl::flat_hash_map<const Value*, std::string> names_;
};

}  // namespace

RegionFunctions::RegionFunctions(onnx::ModelProto& envelope) : envelope_(envelope) {
  for (const onnx::FunctionProto& function : envelope.functions()) {
    taken_names_.emplace(function.name());
  }
}

absl::StatusOr<NodeSpec> RegionFunctions::CallFor(const Node& region, int64_t opset) {
  NodeSpec call = {.inputs = {region.inputs().begin(), region.inputs().end()},
                   .domain = std::string(kFusedDomain)};
  onnx::FunctionProto function;
  ABSL_RETURN_IF_ERROR(FunctionWriter(function, call.inputs).Write(*region.bodies()[0], opset));
  std::string& name = names_[function.SerializeAsString()];
  if (name.empty()) {
    size_t number = taken_names_.size();
    do {
      name = absl::StrCat("Region", number++);
    } while (!taken_names_.insert(name).second);
    function.set_name(name);
    function.set_domain(kFusedDomain);
    *function.mutable_opset_import() = envelope_.opset_import();
    *envelope_.add_functions() = std::move(function);
  }
  call.op_type = name;
  return call;
}

}  // namespace smelt::server
