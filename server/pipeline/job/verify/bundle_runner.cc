#include "server/pipeline/job/verify/bundle_runner.h"

#include <memory>

#include "smelt/runtime_cpp.h"

namespace smelt::server {
namespace {

absl::Status ToStatus(const rt::Error& error) {
  return error.status() == SMELT_RT_WRONG_MACHINE ? absl::UnimplementedError(error.what())
                                                  : absl::InternalError(error.what());
}

absl::StatusOr<std::vector<Tensor>> Run(const rt::Bundle& bundle, const Graph& graph,
                                        std::span<const Tensor> inputs) {
  std::vector<DLTensor> views(inputs.size());
  std::vector<const DLTensor*> arguments(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].type() == ElementType::kUndefined) continue;
    views[i] = {.data = const_cast<std::byte*>(inputs[i].bytes().data()),
                .device = {kDLCPU, 0},
                .ndim = static_cast<int32_t>(inputs[i].rank()),
                .dtype = bundle.inputs()[i]->type,
                .shape = const_cast<int64_t*>(inputs[i].shape().data())};
    arguments[i] = &views[i];
  }
  std::vector<Tensor> results;
  try {
    // One thread: the server's other cores belong to other jobs.
    for (const rt::Output& output : rt::Context(bundle, 1).Run(arguments)) {
      const DLTensor& tensor = output->dl_tensor;
      results.push_back(Tensor::Copy(graph.outputs()[results.size()]->type().element,
                                     {tensor.shape, tensor.shape + tensor.ndim}, tensor.data));
    }
  } catch (const rt::Error& error) {
    return ToStatus(error);
  }
  return results;
}

}  // namespace

absl::StatusOr<Runner> LoadBundleRunner(const std::string& folder, const Graph& graph) {
  try {
    return [bundle = std::make_shared<rt::Bundle>(folder), &graph](std::span<const Tensor> inputs) {
      return Run(*bundle, graph, inputs);
    };
  } catch (const rt::Error& error) {
    return ToStatus(error);
  }
}

}  // namespace smelt::server
