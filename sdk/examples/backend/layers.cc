// A small backend, for chains of MatMul and Relu on a float32 tensor with any number of rows.
// With `--fallback cpu` it runs those chains of any model.
//
// It generates no code: each bundle gets the same module, and a list of layers for it to run.

#include <span>

#include "program.h"
#include "smelt/plugin/backend.h"

// The module's file, as part of this library.
asm(".pushsection .rodata\n"
    "module_begin: .incbin \"" MODULE_FILE
    "\"\n"
    "module_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const std::byte module_begin[], module_end[];

namespace {

bool KeepsWhole(smelt::Node node, const smelt::Context&) { return node.Is("Relu"); }

smelt::Outcome Supports(smelt::Node node, const smelt::Context&) {
  if (!node.IsAny({"MatMul", "Relu"})) return smelt::Decline("only MatMul and Relu have kernels");
  const smelt::Value x = node.input(0);
  if (x.element_type() != smelt::ElementType::kF32 || x.rank() < 2 || x.rank() > kMostAxes ||
      !x.dim(-1).is_constant()) {
    return smelt::Decline("its input is not a float32 tensor of fixed width");
  }
  if (node.Is("MatMul") && (!node.input(1).is_constant() || node.input(1).rank() != 2)) {
    return smelt::Decline("its weights are not a constant matrix");
  }
  return smelt::Ok();
}

smelt::Outcome Write(const Layer& layer, smelt::BundleWriter& bundle) {
  return bundle.Append("weights.bin", std::as_bytes(std::span(&layer, 1)));
}

int32_t WidthOf(smelt::Value rows) { return static_cast<int32_t>(*rows.dim(-1).constant()); }

smelt::Outcome Compile(smelt::Graph graph, smelt::BundleWriter& bundle) {
  std::vector<smelt::Value> current = graph.inputs();
  const Header header = {static_cast<int32_t>(graph.outputs()[0].rank())};
  SMELT_TRY(bundle.Append("weights.bin", std::as_bytes(std::span(&header, 1))));
  for (smelt::Node node : graph.nodes()) {
    if (current != std::vector{node.input(0)}) return smelt::Decline("the model is not a chain");
    current = node.outputs();
    const int32_t kind = node.Is("MatMul") ? kLayerMatMul : kLayerRelu;
    SMELT_TRY(Write({kind, WidthOf(node.input(0)), WidthOf(node.output())}, bundle));
    SMELT_TRY(bundle.Append("weights.bin", node.input(1).bytes()));
    node.input(1).ReleaseBytes();
  }
  if (current != graph.outputs()) return smelt::Decline("the model is not a chain");
  SMELT_TRY(Write({kLayerEnd, 0, 0}, bundle));
  bundle.SetFigure("layers", std::ssize(graph.nodes()));
  return bundle.Append("module.so", {module_begin, module_end});
}

const smelt::Registered kBackend(smelt::Backend{
    .name = "layers",
    .doc = "Runs chains of MatMul and Relu.",
    .keeps_whole = KeepsWhole,
    .supports = Supports,
    .compile = Compile,
});

}  // namespace

SMELT_PLUGIN("example-layers", "1")
