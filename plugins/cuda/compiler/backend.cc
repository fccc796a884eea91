// The CUDA backend: which template computes each node, and the bundle's files.

#include "smelt/plugin/backend.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <string>

#include "plugins/cuda/compiler/embedded.h"
#include "plugins/cuda/compiler/gpu_device.h"
#include "plugins/cuda/compiler/kernels/templates.h"
#include "plugins/cuda/compiler/nvrtc.h"
#include "plugins/cuda/compiler/source/source.h"
#include "smelt/kit/host/program.h"
#include "smelt/kit/host/weights.h"
#include "smelt/kit/native.h"
#include "smelt/kit/nests.h"

namespace smelt::cuda {
namespace {

const std::vector<const char*> kArchitectures = {"sm_75", "sm_80",  "sm_86", "sm_89",
                                                 "sm_90", "sm_100", "sm_120"};
constexpr int kDefaultArchitecture = 80;

Outcome ReadArchitecture(std::string_view target, int& architecture) {
  architecture = kDefaultArchitecture;
  if (target == "cuda") return Ok();
  std::string choices;
  for (const std::string name : kArchitectures) {
    architecture = std::stoi(name.substr(name.find('_') + 1));
    if (target == "cuda:" + name) return Ok();
    choices += (choices.empty() ? "cuda:" : ", cuda:") + name;
  }
  return Refuse("the target must be one of " + choices);
}

Outcome ReadTileLimits(const BundleWriter& bundle, TileLimits& tile) {
  const int64_t rows = bundle.IntOption("tile-rows");
  const int64_t columns = bundle.IntOption("tile-columns");
  if (rows < 0 || rows > 16) return Refuse("tile-rows must be from 0 to 16");
  if (columns != 0 && columns != 32 && columns != 64 && columns != 128)
    return Refuse("tile-columns must be 0, 32, 64 or 128");
  tile = {static_cast<int>(rows), static_cast<int>(columns)};
  return Ok();
}

Step WriteStep(const Region& region, const Machine& machine) {
  const TileLimits tile = machine.tile;
  if (std::optional<Step> call = LibraryStep(region)) return std::move(*call);
  if (const auto attention = region.attention()) {
    std::optional<Step> step = TensorCoreAttentionStep(region, *attention, machine);
    return step ? std::move(*step) : AttentionStep(region, *attention, tile);
  }
  const Node product = region.product();
  if (!product) return NestStep(region, kWarp);
  return (kit::ClassOf(product) == kit::Class::kConv ? ConvStep : MatMulStep)(region, product,
                                                                              tile);
}

// What module/program.h reads.
std::string Describe(Graph graph, const GpuDevice& device, const std::set<Value>& extended,
                     int architecture, int toolkit, std::string_view precision) {
  using Json = nlohmann::json;
  Json json = {{"architecture", architecture}, {"toolkit", toolkit},
               {"precision", precision},       {"routines", device.routines()},
               {"faults", device.faults()},    {"kernels", Json::array({CopyRowsCall::kName})},
               {"inputs", Json::array()},      {"output_element_bytes", Json::array()}};
  for (const auto& kernel : device.kernels()) json["kernels"].push_back(kernel->name);
  for (Value input : graph.inputs()) {
    json["inputs"].push_back({{"rank", input.rank()},
                              {"element_bytes", BytesOf(input.element_type())},
                              {"is_extended", extended.contains(input)}});
  }
  for (Value output : graph.outputs())
    json["output_element_bytes"].push_back(BytesOf(output.element_type()));
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

bool HasParts(Graph graph) {
  return std::ranges::any_of(graph.nodes(), [](Node node) {
    return node.part().has_value() || std::ranges::any_of(node.bodies(), HasParts);
  });
}

Outcome Compile(Graph graph, BundleWriter& bundle) {
  if (HasParts(graph)) {
    return Decline("cuda cannot be a fallback: parts work on the host's memory");
  }
  int architecture = 0;
  SMELT_TRY(ReadArchitecture(bundle.target(), architecture));
  if (const std::string why = WhyNoNvrtc(); !why.empty()) return Decline(why);
  bundle.SetTarget("cuda:sm_" + std::to_string(architecture));
  Machine machine{.architecture = architecture, .may_round = bundle.precision() != "f32"};
  SMELT_TRY(ReadTileLimits(bundle, machine.tile));
  std::set<Value> extended;
  const auto write_step = [&](const Region& region) {
    const kit::Extension* extension =
        region.result() ? region.ExtensionOf(region.result()) : nullptr;
    if (extension != nullptr) extended.insert(extension->past);
    return WriteStep(region, machine);
  };
  const kit::ScheduleOptions schedule{
      .state = bundle.level() >= 1, .in_place = bundle.level() >= 1, .tied_weights = false};
  GpuDevice device;
  kit::Library host;
  const int64_t plan_words = kit::WriteProgram(graph, write_step, schedule, device, host, bundle);
  std::string source(Prelude());
  for (const auto& kernel : device.kernels()) {
    const std::string text = WriteSource(*kernel, device.FitsSharedMemory(kernel->name));
    bundle.SetCode(kernel->name, text);
    source += text;
  }
  const Binary binary = CompileSource(source, architecture);
  bundle.SetFigure("spilled_bytes", binary.spilled_bytes);

  const auto add = [&](std::string_view file, std::string_view bytes) {
    kit::AppendToFile(bundle, file, std::as_bytes(std::span(bytes)));
  };
  add("module.so", ModuleLibrary());
  add("program.so", native::BuildLibrary(host.module(), plan_words,
                                         {"x86_64-unknown-linux-gnu", "x86-64", {}, 16}));
  add("cuda.json",
      Describe(graph, device, extended, architecture, binary.toolkit, bundle.precision()));
  add("kernels.cubin", binary.cubin);
  add("kernels.ptx", binary.ptx);
  if (bundle.BoolOption("keep-source")) add("kernels.cu", source);
  return Ok();
}

const Registered kBackend(Backend{
    .name = "cuda",
    .doc = "Kernels for NVIDIA GPUs, with cuBLASLt and cuDNN.",
    .architectures = kArchitectures,
    .fingerprint = native::ToolchainVersion(),
    .options = {Option::Bool("keep-source", false,
                             "Adds the kernels' CUDA C++ to the bundle, as kernels.cu."),
                Option::Int("tile-rows", 0,
                            "The most rows of a generated product that a warp takes; 0 chooses."),
                Option::Int("tile-columns", 0, "Likewise its columns: 32, 64 or 128."),
                kit::ExpandOption()},
    .keeps_whole = kit::KeepsWhole,
    .supports = kit::Supports,
    .compile = Compile,
    .load_tools = NvrtcFingerprint,
    .passes = kit::SchedulePasses(),
    .fuses = {"loops", "products", "attention", "results", "blocks", "halves", "siblings", "state"},
});

}  // namespace
}  // namespace smelt::cuda

SMELT_PLUGIN("cuda", SMELT_VERSION)
