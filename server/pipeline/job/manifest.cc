#include "server/pipeline/job/manifest.h"

#include "nlohmann/json.hpp"

namespace smelt::server {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr char kModuleFile[] = "module.so";
constexpr char kWeightsFile[] = "weights.bin";

// A number, a name that equal sizes share, or null for any size.
Json DescribeSize(Dim size) {
  if (size.is_constant()) return *size.constant();
  const Symbol* symbol = size.symbol();
  return symbol != nullptr && symbol->is_input && !symbol->name.empty() ? Json(symbol->name)
                                                                        : Json(nullptr);
}

Json DescribeTensor(const std::string& name, const Type& type) {
  Json shape = Json::array();
  for (const Dim size : type.shape.value_or(Shape())) shape.push_back(DescribeSize(size));
  return {{"name", name}, {"type", Name(type.element)}, {"shape", shape}};
}

}  // namespace

std::string MakeManifest(const Graph& graph, const CompiledBundle& bundle,
                         std::string_view model_sha256) {
  Json manifest = {{"format_version", kFormatVersion},
                   {"target", bundle.target},
                   {"features", bundle.features},
                   {"module", kModuleFile}};
  if (bundle.file_bytes.contains(kWeightsFile)) manifest["weights"] = kWeightsFile;
  manifest["files"] = bundle.file_bytes;
  if (!bundle.parts.empty()) manifest["parts"] = bundle.parts;
  for (const char* list : {"inputs", "outputs", "steps"}) manifest[list] = Json::array();
  for (const Value* input : graph.inputs()) {
    Json entry = DescribeTensor(input->name, input->type());
    entry["optional"] = input->default_value() != nullptr;
    manifest["inputs"].push_back(entry);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    manifest["outputs"].push_back(
        DescribeTensor(graph.output_info(i).name, graph.outputs()[i]->type()));
  }
  for (const CompiledBundle::Step& step : bundle.steps) {
    manifest["steps"].push_back({{"name", step.name}, {"kind", step.kind}, {"nodes", step.nodes}});
  }
  manifest["provenance"] = {{"smelt_version", SMELT_VERSION}, {"model_sha256", model_sha256}};
  return manifest.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace smelt::server
