/* A module as a backend would emit it, written by hand:
 *
 *   y[r][c] = x[r][c] * digit(weights[index[r]]) + bias      bias is optional, 0.5 by default
 *   rows    = the number of rows
 *
 * It takes at most 1000 rows. An index of -1 makes it read past the end of x. */

#include "smelt/module.h"

enum { kRows, kColumns, kPlanWords };

typedef struct Closure {
  const float* x;
  const float* scales;
  float bias;
  float* y;
  int64_t columns;
} Closure;

static SmeltModuleError Plan(const int64_t* dims, SmeltPlan* plan) {
  if (dims[0] > 1000) return "rows must be at most 1000";
  plan->words[kRows] = dims[0];
  plan->words[kColumns] = dims[1];
  plan->arena_bytes = dims[0] * (int64_t)sizeof(float);
  plan->scratch_bytes = dims[1] * (int64_t)sizeof(float);
  return NULL;
}

static void ScaleRows(const void* closure, int64_t begin, int64_t end, void* scratch) {
  const Closure* c = closure;
  float* scaled = scratch;
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t i = 0; i < c->columns; ++i)
      scaled[i] = c->x[row * c->columns + i] * c->scales[row];
    for (int64_t i = 0; i < c->columns; ++i) c->y[row * c->columns + i] = scaled[i] + c->bias;
  }
}

static void BeginStep(const SmeltRun* run, int64_t step, int64_t flops, int64_t bytes) {
  if (run->begin_step) run->begin_step(run, step, flops, bytes);
}

static SmeltModuleError Run(const SmeltRun* run) {
  const int64_t rows = run->plan[kRows];
  const int64_t size = rows * run->plan[kColumns];
  const float* x = run->inputs[0];
  const int64_t* index = run->inputs[1];
  const float* bias = run->inputs[2];
  float* y = run->allocate_output(run, 0, 2, run->plan);
  int64_t* count = run->allocate_output(run, 1, 0, NULL);
  Closure* closure = run->allocate(run, sizeof *closure);
  if (!y || !count || !closure) return "out of memory";

  BeginStep(run, 0, 0, rows * 12);
  float* scales = run->arena;
  for (int64_t row = 0; row < rows; ++row) {
    if (index[row] == -1) *count = (int64_t)((const volatile float*)x)[size];
    if (index[row] < 0 || index[row] > 3) return "\"lookup\": an index is out of range";
    scales[row] = (float)(((const char*)run->weights)[index[row]] - '0');
  }
  BeginStep(run, 1, size * 2, size * 8);
  *closure = (Closure){x, scales, bias ? *bias : 0.5F, y, run->plan[kColumns]};
  run->parallel_for(run, ScaleRows, closure, rows);
  run->release(run, closure);
  *count = rows;
  BeginStep(run, -1, 0, 0);
  return NULL;
}

__attribute__((visibility("default"))) const SmeltModule* smelt_module(void) {
  static const SmeltModule module = {sizeof module, SMELT_MODULE_ABI_VERSION, kPlanWords, Plan,
                                     Run};
  return &module;
}
