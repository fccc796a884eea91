// Runs a bundle on tensors in the current folder: N.in, whose sizes are on standard input, gives
// N.out, whose sizes go to standard output, one line each.

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "smelt/runtime.h"

namespace {

int Failed() {
  std::cerr << smelt_rt_last_error() << "\n";
  return 1;
}

}  // namespace

int main(int, char** arguments) {
  SmeltRtBundle* bundle = nullptr;
  SmeltRtContext* context = nullptr;
  const SmeltRtContextOptions options{.struct_size = sizeof options, .threads = 2};
  if (smelt_rt_bundle_load(arguments[1], &bundle) != SMELT_RT_OK ||
      smelt_rt_context_create(bundle, &options, &context) != SMELT_RT_OK) {
    return Failed();
  }
  const SmeltRtBundleInfo& info = *smelt_rt_bundle_info(bundle);

  struct Input {
    std::vector<char> bytes;
    std::vector<int64_t> shape;
    DLTensor tensor;
  };
  std::vector<Input> inputs(info.input_count);
  std::vector<const DLTensor*> given;
  for (Input& input : inputs) {
    const SmeltRtTensorInfo& wanted = *info.inputs[given.size()];
    std::ifstream file(std::to_string(given.size()) + ".in", std::ios::binary);
    input.bytes.assign(std::istreambuf_iterator<char>(file), {});
    input.shape.resize(wanted.rank);
    for (int64_t& size : input.shape) std::cin >> size;
    input.tensor = {.data = input.bytes.data(),
                    .device = {kDLCPU, 0},
                    .ndim = static_cast<int32_t>(wanted.rank),
                    .dtype = wanted.type,
                    .shape = input.shape.data()};
    given.push_back(&input.tensor);
  }

  std::vector<DLManagedTensorVersioned*> outputs(info.output_count);
  if (smelt_rt_run(context, nullptr, given.data(), info.input_count, outputs.data(),
                   info.output_count) != SMELT_RT_OK) {
    return Failed();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DLTensor& tensor = outputs[i]->dl_tensor;
    int64_t bytes = tensor.dtype.bits / 8;
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      bytes *= tensor.shape[axis];
      std::cout << tensor.shape[axis] << " ";
    }
    std::cout << "\n";
    std::ofstream(std::to_string(i) + ".out", std::ios::binary)
        .write(static_cast<const char*>(tensor.data), bytes);
  }
  smelt_rt_context_free(context);
  smelt_rt_bundle_free(bundle);
}
