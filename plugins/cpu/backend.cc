// The CPU backend: which template computes each node, and the bundle's files.

#include "smelt/plugin/backend.h"

#include <set>
#include <span>
#include <string>

#include "plugins/cpu/kernels/templates.h"
#include "plugins/cpu/selection.h"
#include "plugins/cpu/software_f16.h"
#include "smelt/kit/host/program.h"
#include "smelt/kit/host/threads.h"
#include "smelt/kit/native.h"
#include "smelt/kit/nests.h"

namespace smelt::cpu {
namespace {

Step WriteStep(const Region& region, const Machine& machine) {
  if (const auto attention = region.attention()) return AttentionStep(region, *attention, machine);
  const Node product = region.product();
  if (!product) return NestStep(region, machine.target.vector_bytes);
  const bool is_conv = kit::ClassOf(product) == kit::Class::kConv;
  return (is_conv ? ConvStep : MatMulStep)(region, product, machine);
}

std::vector<const char*> Architectures() {
  std::vector<const char*> names;
  for (const Target& target : Targets()) names.push_back(target.name.data());
  return names;
}

Outcome Compile(Graph graph, BundleWriter& bundle) {
  Selection selection;
  SMELT_TRY(Select(bundle.target(), bundle.precision(), selection));
  Target& target = selection.target;
  bundle.SetTarget("cpu:" + std::string(target.name));

  std::set<std::string_view> features(selection.floats.features.begin(),
                                      selection.floats.features.end());
  kit::Library library;
  const Machine machine{
      .target = selection.shapes,
      .library = library,
      .uses_winograd = bundle.level() >= 2 && bundle.BoolOption("winograd"),
      .skips_hidden_keys = bundle.level() >= 2 && bundle.BoolOption("skip-hidden-keys"),
      .microkernel = selection.floats,
      .byte_microkernels = selection.bytes,
      .features = features};
  const auto is_on = [&](std::string_view option) {
    return bundle.level() >= 1 && bundle.BoolOption(option);
  };
  const kit::ScheduleOptions schedule{.state = is_on("state"),
                                      .concat_views = is_on("concat-views"),
                                      .side_by_side = is_on("side-by-side"),
                                      .in_place = is_on("in-place"),
                                      .narrow_weights = is_on("narrow-weights")};
  kit::Threads threads(library);
  const int64_t plan_words = kit::WriteProgram(
      graph, [&](const Region& region) { return WriteStep(region, machine); }, schedule, threads,
      library, bundle);
  if (target.name == selection.shapes.name)
    target.features.insert(target.features.end(), features.begin(), features.end());
  for (std::string_view feature : target.features) bundle.RequireFeature(feature);
  if (!target.converts_f16) library.Rewrite(WidenF16InSoftware);
  for (const auto& function : library.module()) {
    if (function->runs_once && !bundle.BoolOption("keep-ir")) continue;
    const std::string text = function->name + " " + ir::Print(*function) + "\n";
    if (!function->runs_once) bundle.SetCode(function->name, text);
    if (bundle.BoolOption("keep-ir"))
      SMELT_TRY(bundle.Append("kernels.txt", std::as_bytes(std::span(text))));
  }
  const std::string module =
      native::BuildLibrary(library.module(), plan_words,
                           {target.triple, target.is_x86() ? target.name : "generic",
                            target.features, target.vector_bytes},
                           kit::KernelObjects(graph));
  return bundle.Append("module.so", std::as_bytes(std::span(module)));
}

const Registered kBackend(Backend{
    .name = "cpu",
    .doc = "Vectorized, multithreaded machine code for x86-64 and AArch64.",
    .architectures = Architectures(),
    .fingerprint = native::ToolchainVersion(),
    .options =
        {Option::Bool("keep-ir", false, "Adds the kernel IR to the bundle, as kernels.txt."),
         kit::ExpandOption(),
         Option::Bool(
             "in-place", true,
             "From -O1, lets a result overwrite an operand that is not needed again, and a "
             "Reshape share its operand's memory."),
         Option::Bool("state", true, "From -O1, lets a sequence extend its cache where it lies."),
         Option::Bool("concat-views", true,
                      "From -O1, computes the operands of a Concat straight into its result."),
         Option::Bool(
             "side-by-side", true,
             "From -O1, runs independent kernels that follow each other as one parallel loop."),
         Option::Bool("narrow-weights", true,
                      "From -O1, stores f32 weights in 16 bits where that changes none of them."),
         Option::Bool(
             "winograd", true,
             "From -O2, computes wide 3x3 convolutions with a quarter of the multiplications."),
         Option::Bool(
             "skip-hidden-keys", true,
             "From -O2, attention skips the last keys where a causal or padding mask hides them.")},
    .keeps_whole = kit::KeepsWhole,
    .supports = kit::Supports,
    .compile = Compile,
    .passes = kit::SchedulePasses(),
    .fuses = {"loops", "products", "attention", "results", "quantized", "state", "selection",
              "kernels"},
});

}  // namespace
}  // namespace smelt::cpu

SMELT_PLUGIN("cpu", SMELT_VERSION)
