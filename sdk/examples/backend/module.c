/* The module of every bundle of this backend. It runs the layers that weights.bin lists. */

#include "smelt/module.h"

#include "program.h"

static SmeltModuleError Plan(const int64_t* input_dims, SmeltPlan* plan) {
  (void)input_dims;
  plan->arena_bytes = 0;
  plan->scratch_bytes = 0;
  return NULL;
}

static float Element(const Layer* layer, const float* row, int64_t column) {
  if (layer->kind == kLayerRelu) return row[column] < 0 ? 0 : row[column];
  const float* weights = (const float*)(layer + 1);
  float sum = 0;
  for (int64_t k = 0; k < layer->inputs; ++k) sum += row[k] * weights[k * layer->outputs + column];
  return sum;
}

static const Layer* After(const Layer* layer) {
  const int64_t weights = layer->kind == kLayerMatMul ? (int64_t)layer->inputs * layer->outputs : 0;
  return (const Layer*)((const float*)(layer + 1) + weights);
}

static SmeltModuleError Run(const SmeltRun* run) {
  const Header* header = run->weights;
  int64_t shape[kMostAxes];
  int64_t rows = 1;
  for (int axis = 0; axis < header->rank - 1; ++axis) rows *= shape[axis] = run->input_dims[axis];
  const float* x = run->inputs[0];
  for (const Layer* layer = (const Layer*)(header + 1); layer->kind != kLayerEnd;
       layer = After(layer)) {
    shape[header->rank - 1] = layer->outputs;
    float* y = After(layer)->kind == kLayerEnd
                   ? run->allocate_output(run, 0, header->rank, shape)
                   : run->allocate(run, rows * layer->outputs * (int64_t)sizeof(float));
    if (!y) return "out of memory";
    for (int64_t i = 0; i < rows * layer->outputs; ++i) {
      y[i] = Element(layer, x + i / layer->outputs * layer->inputs, i % layer->outputs);
    }
    x = y;
  }
  return NULL;
}

__attribute__((visibility("default"))) const SmeltModule* smelt_module(void) {
  static const SmeltModule module = {.struct_size = sizeof module,
                                     .abi_version = SMELT_MODULE_ABI_VERSION,
                                     .plan = Plan,
                                     .run = Run};
  return &module;
}
