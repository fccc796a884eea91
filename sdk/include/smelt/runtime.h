/* libsmelt_rt: loads a compiled bundle and runs it on DLPack tensors.
 *
 *   smelt_rt_bundle_load      once; a bundle is immutable, and any number of threads may share it
 *   smelt_rt_context_create   once for each thread that runs the bundle
 *   smelt_rt_run              as often as needed, at any sizes that the model allows
 *
 * A decoder, or a model that streams, runs through a sequence, which keeps its state.
 *
 * Structs start with their size and only grow at the end. Set `struct_size` in those that you
 * pass; a null pointer to options means the defaults. "smelt/runtime_cpp.h" wraps this for C++.
 */
#ifndef SMELT_RUNTIME_H_
#define SMELT_RUNTIME_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#define SMELT_RT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t SmeltRtStatus;
enum {
  SMELT_RT_OK = 0,
  SMELT_RT_INVALID_ARGUMENT = 1, /* such as an input of the wrong type or shape */
  SMELT_RT_INVALID_BUNDLE = 2,   /* missing, damaged, or of a newer format */
  SMELT_RT_WRONG_MACHINE = 3,    /* compiled for a processor or a GPU that this machine lacks */
  SMELT_RT_OUT_OF_RESOURCES = 4, /* memory or threads */
  SMELT_RT_RUN_FAILED = 5        /* the model stopped on its data, such as an index out of range */
};

/* Why this thread's last failing call failed, as UTF-8. Valid until its next failing call. */
SMELT_RT_API const char* smelt_rt_last_error(void);

/* ---- Bundles ---- */

typedef struct SmeltRtBundle SmeltRtBundle;

/* The descriptions below, and all that they point to, live as long as their bundle. */
typedef struct SmeltRtTensorInfo {
  size_t struct_size;
  const char* name;
  const char* type_name; /* numpy's name, or "bfloat16" */
  DLDataType type;
  int32_t optional; /* an input that has a default */
  int64_t rank;
  const int64_t* sizes;          /* -1 where the size is not fixed */
  const char* const* size_names; /* null where it has no name; equal names have equal sizes */
} SmeltRtTensorInfo;

/* One kernel call of the compiled model. */
typedef struct SmeltRtStepInfo {
  size_t struct_size;
  const char* name;
  const char* kind;
  int64_t node_count;
  const char* const* nodes; /* names of the model's nodes that it computes */
} SmeltRtStepInfo;

typedef struct SmeltRtBundleInfo {
  size_t struct_size;
  const char* target;
  int64_t input_count;
  const SmeltRtTensorInfo* const* inputs;
  int64_t output_count;
  const SmeltRtTensorInfo* const* outputs;
  int64_t step_count;
  const SmeltRtStepInfo* const* steps;
  int64_t is_decoder;  /* nonzero if a sequence can append tokens */
  int64_t token_limit; /* the longest context that the graph allows; 0 if it sets no limit */
} SmeltRtBundleInfo;

/* Loads the folder `path`. A bundle holds native code: load only those that you trust. */
SMELT_RT_API SmeltRtStatus smelt_rt_bundle_load(const char* path, SmeltRtBundle** bundle);

/* Its contexts and outputs stay usable. Accepts null. */
SMELT_RT_API void smelt_rt_bundle_free(SmeltRtBundle* bundle);

SMELT_RT_API const SmeltRtBundleInfo* smelt_rt_bundle_info(const SmeltRtBundle* bundle);

/* ---- Contexts ---- */

/* The worker threads and memory of one run at a time. */
typedef struct SmeltRtContext SmeltRtContext;

typedef struct SmeltRtContextOptions {
  size_t struct_size;
  /* With the calling thread. 0 is one for each core that the affinity mask and the control
   * group's quota allow. */
  int64_t threads;
  /* Nonzero: it starts no threads, and each run borrows up to `threads` through its options'
   * `parallel_for`, or else has only the calling one. */
  int64_t borrows_threads;
} SmeltRtContextOptions;

SMELT_RT_API SmeltRtStatus smelt_rt_context_create(const SmeltRtBundle* bundle,
                                                   const SmeltRtContextOptions* options,
                                                   SmeltRtContext** context);

/* Its outputs stay usable. Accepts null. */
SMELT_RT_API void smelt_rt_context_free(SmeltRtContext* context);

SMELT_RT_API int64_t smelt_rt_context_threads(const SmeltRtContext* context);

/* ---- Runs ---- */

typedef struct SmeltRtRunOptions {
  size_t struct_size;
  int64_t profile; /* nonzero: time each step, for smelt_rt_step_profile */
  /* For a GPU bundle, a CUstream; null is the default one. The run comes after the work that is
   * queued there, and returns when its outputs are complete. */
  void* stream;
  /* Unless null, the model's random draws start anew from this number, so that the run can be
   * repeated. Read during the call only. */
  const uint64_t* seed;

  void* caller; /* for the two functions below */
  /* For a context that borrows threads: calls `task(closure, i)` for each i below `count`, on any
   * threads and in any order, and returns when all have. It is called once, and the tasks that are
   * under way together share the whole run. */
  void (*parallel_for)(void* caller, size_t count, void (*task)(void* closure, size_t i),
                       void* closure);
  /* Unless null, smelt_rt_run writes each output to the memory that this gives: dense, aligned to
   * its element, and where the outputs would be anyway. Null fails the run, unless the tensor is
   * empty. The outputs' deleters then leave the memory alone. */
  void* (*allocate_output)(void* caller, int64_t index, int64_t rank, const int64_t* shape);

  /* Nonzero: a run whose outputs are on a GPU may return before they are complete. What is queued
   * on `stream` after it waits for them. Until then the inputs must stay as they are. If the model
   * stops on its data, a later run of the bundle fails instead. */
  int64_t returns_early;
} SmeltRtRunOptions;

/* Runs the model. Both arrays are in the order of SmeltRtBundleInfo, and as long as it says.
 *
 * An input is only read, and may have any strides; null leaves out an optional one. Each output
 * is dense and belongs to the caller, who frees it with its `deleter`, on any thread. On failure
 * every output is null, and the context stays usable.
 *
 * A GPU bundle also takes dense inputs on its GPU. If there is one, the outputs are there too. */
SMELT_RT_API SmeltRtStatus smelt_rt_run(SmeltRtContext* context, const SmeltRtRunOptions* options,
                                        const DLTensor* const* inputs, int64_t input_count,
                                        DLManagedTensorVersioned** outputs, int64_t output_count);

/* A second tensor on the memory of an output, which lasts until both are deleted. */
SMELT_RT_API SmeltRtStatus smelt_rt_output_share(const DLManagedTensorVersioned* output,
                                                 DLManagedTensorVersioned** share);

/* Totals over a step's calls in one run: a loop calls it often, and a branch perhaps never. */
typedef struct SmeltRtStepProfile {
  size_t struct_size;
  int64_t calls;
  int64_t nanoseconds;
  int64_t flops;
  int64_t bytes;
} SmeltRtStepProfile;

/* Of the context's last run, and valid until its next. Null if that run was not profiled, or if
 * there is no such step. */
SMELT_RT_API const SmeltRtStepProfile* smelt_rt_step_profile(const SmeltRtContext* context,
                                                             int64_t step);

/* ---- Sequences ---- */

/* What a model carries from one run to the next: a decoder's cache, or a streaming model's state.
 * Any number share a bundle. Each is for one thread at a time, and runs on any of its contexts. A
 * call that fails leaves the sequence as it was. */
typedef struct SmeltRtSequence SmeltRtSequence;

/* An output that is fed back as an input, by their positions in SmeltRtBundleInfo. */
typedef struct SmeltRtStatePair {
  int64_t input;
  int64_t output;
} SmeltRtStatePair;

typedef struct SmeltRtSequenceOptions {
  size_t struct_size;
  /* Null, or as for smelt_rt_run. Each that is not null is copied, and then serves every run, as an
   * encoder's output does. For an input that is state, it is the first value, in place of zeros. */
  const DLTensor* const* inputs;
  int64_t input_count;
  /* Pairs besides those that the compiler found. */
  const SmeltRtStatePair* pairs;
  int64_t pair_count;
  int64_t token_limit; /* unless 0, a limit below the model's own */
} SmeltRtSequenceOptions;

SMELT_RT_API SmeltRtStatus smelt_rt_sequence_create(const SmeltRtBundle* bundle,
                                                    const SmeltRtSequenceOptions* options,
                                                    SmeltRtSequence** sequence);

/* Accepts null. */
SMELT_RT_API void smelt_rt_sequence_free(SmeltRtSequence* sequence);

/* A decoder's tokens so far; of another model, its runs. */
SMELT_RT_API int64_t smelt_rt_sequence_length(const SmeltRtSequence* sequence);

/* For a decoder: adds one token or more, and gives the last one's logits, as float32[vocabulary].
 * They belong to the caller, as an output does. */
SMELT_RT_API SmeltRtStatus smelt_rt_sequence_append(SmeltRtSequence* sequence,
                                                    SmeltRtContext* context,
                                                    const SmeltRtRunOptions* options,
                                                    const int64_t* tokens, int64_t count,
                                                    DLManagedTensorVersioned** logits);

/* For any other model: as smelt_rt_run, where the inputs and the outputs that are state are null.
 */
SMELT_RT_API SmeltRtStatus smelt_rt_sequence_run(SmeltRtSequence* sequence, SmeltRtContext* context,
                                                 const SmeltRtRunOptions* options,
                                                 const DLTensor* const* inputs, int64_t input_count,
                                                 DLManagedTensorVersioned** outputs,
                                                 int64_t output_count);

/* Goes back to its first `length` tokens. State that has lost them, as a recurrent one or a window
 * that has moved on, can only go back to 0. */
SMELT_RT_API SmeltRtStatus smelt_rt_sequence_truncate(SmeltRtSequence* sequence, int64_t length);

/* A copy, which goes on by itself. */
SMELT_RT_API SmeltRtStatus smelt_rt_sequence_fork(const SmeltRtSequence* sequence,
                                                  SmeltRtSequence** fork);

#ifdef __cplusplus
}
#endif

#endif /* SMELT_RUNTIME_H_ */
