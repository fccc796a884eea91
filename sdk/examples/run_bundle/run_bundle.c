/* Runs a bundle that has one float32 input of rank 2 and one float32 output, on a row of numbers:
 *
 *   run_bundle BUNDLE 1 2 3
 */

#include <smelt/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(SmeltRtStatus status) {
  if (status == SMELT_RT_OK) return;
  fprintf(stderr, "%s\n", smelt_rt_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: %s BUNDLE NUMBER...\n", argv[0]);
    return 2;
  }
  SmeltRtBundle* bundle;
  Check(smelt_rt_bundle_load(argv[1], &bundle));
  SmeltRtContext* context;
  const SmeltRtContextOptions options = {.struct_size = sizeof options, .threads = 2};
  Check(smelt_rt_context_create(bundle, &options, &context));

  int64_t shape[] = {1, argc - 2};
  float row[argc - 2];
  for (int i = 2; i < argc; ++i) row[i - 2] = strtof(argv[i], NULL);
  const DLTensor input = {
      .data = row, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};

  const DLTensor* inputs[] = {&input};
  DLManagedTensorVersioned* output;
  Check(smelt_rt_run(context, NULL, inputs, 1, &output, 1));

  const DLTensor* result = &output->dl_tensor;
  int64_t count = 1;
  for (int axis = 0; axis < result->ndim; ++axis) count *= result->shape[axis];
  printf("%s:", smelt_rt_bundle_info(bundle)->outputs[0]->name);
  if (result->dtype.code == kDLFloat && result->dtype.bits == 32) {
    for (int64_t i = 0; i < count; ++i) printf(" %g", ((const float*)result->data)[i]);
  }
  printf("\n");

  output->deleter(output);
  smelt_rt_context_free(context);
  smelt_rt_bundle_free(bundle);
  return 0;
}
