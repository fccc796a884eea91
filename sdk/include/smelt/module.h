/* What a backend's compiled module exports, and what the runtime hands it.
 *
 * A module is a shared library in a bundle. It links nothing of Smelt: threads and memory come
 * from the runtime through SmeltRun, so any backend can produce one and the runtime needs no
 * plugin. This header stands alone. Its structs start with their size and only grow at the end.
 *
 * The runtime checks each input against the manifest (type, rank, fixed sizes, equal sizes for
 * equal names), calls `plan` unless it still has the plan for these input shapes, and then calls
 * `run`. Several threads may be inside one module at once, each with its own SmeltRun.
 */
#ifndef SMELT_MODULE_H_
#define SMELT_MODULE_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SMELT_MODULE_ABI_VERSION 1

/* The one exported symbol: `const SmeltModule* smelt_module(void)`. */
#define SMELT_MODULE_ENTRY "smelt_module"

/* The weights, the arena and each thread's scratch start at a multiple of this. Inputs and
 * outputs are only aligned to their element. */
#define SMELT_MODULE_ALIGNMENT 64

/* Null on success. Otherwise the cause, as UTF-8 that the module owns and that stays valid until
 * the same thread calls it again. */
typedef const char* SmeltModuleError;

/* Computed by `plan` for one set of input shapes. */
typedef struct SmeltPlan {
  size_t struct_size;
  int64_t arena_bytes;   /* out: memory for intermediate results */
  int64_t scratch_bytes; /* out: memory private to each thread */
  int64_t* words;        /* in: SmeltModule.plan_words words, for the module's sizes and offsets */
  void* state;           /* in: from SmeltModule.load */
} SmeltPlan;

/* Runs the tasks [begin, end) of a parallel loop. `scratch` is the calling thread's own, and
 * `closure` is whatever was given to `parallel_for`. The first 8 bytes of `scratch` are zero before
 * a thread's first range of each loop, so a task can note there what it leaves for the next. */
typedef void (*SmeltTasks)(const void* closure, int64_t begin, int64_t end, void* scratch);

typedef struct SmeltRun SmeltRun;
struct SmeltRun {
  size_t struct_size;
  void* runtime; /* private to the runtime */
  void* state;   /* from SmeltModule.load; null if that is */

  const void* weights; /* the bundle's weights file, read-only */
  const int64_t* plan; /* SmeltPlan.words */
  void* arena;         /* contents are undefined on entry */
  void* scratch;       /* of the thread that calls `run` */

  /* Dense, row-major and read-only, in the manifest's order. Null for an optional input that the
   * caller left out. For a module with a device, each may lie on either side. */
  const void* const* inputs;

  /* Memory for output `index`, owned by the runtime. Called once for each output. Null if there
   * is no memory, and never otherwise, even for an empty tensor. */
  void* (*allocate_output)(const SmeltRun* run, int64_t index, int64_t rank, const int64_t* shape);

  /* Aligned memory whose size depends on data. Null if there is none, and never otherwise. What
   * is not released earlier is released when `run` returns. Releasing null does nothing. */
  void* (*allocate)(const SmeltRun* run, int64_t bytes);
  void (*release)(const SmeltRun* run, void* memory);

  /* For scratch whose size depends on data: gives every thread at least `bytes`, and updates and
   * returns `scratch`. Null if there is no memory. Not to be called from a task. */
  void* (*grow_scratch)(const SmeltRun* run, int64_t bytes);

  /* Runs tasks [0, count) in ranges on up to `threads` threads, and returns when all are done.
   * Each thread starts on its own contiguous share, so that neighbouring tasks share a cache, and
   * then takes from the others. Not to be called from a task. */
  void (*parallel_for)(const SmeltRun* run, SmeltTasks tasks, const void* closure, int64_t count);
  int64_t threads;

  /* Null unless profiling. Called just before step `step` of the manifest's "steps", and with -1
   * after the last; `flops` and `bytes` are the work of this call of the step. */
  void (*begin_step)(const SmeltRun* run, int64_t step, int64_t flops, int64_t bytes);

  int32_t device_type; /* a DLDeviceType: where `allocate_output` gives memory */
  int32_t device_id;
  /* The device's queue that the run must come after; null for its default, and on a CPU. The
   * outputs are complete when `run` returns, but see `may_return_early`. */
  void* stream;

  const int64_t* input_dims; /* as `plan` was given them */

  /* Runs entry `index` of the manifest's "parts", which another backend compiled, and fills
   * `outputs`. It fails unless they are as large as `output_bytes` says. Not to be called from a
   * task. */
  SmeltModuleError (*run_part)(const SmeltRun* run, int64_t index, const void* const* inputs,
                               const int64_t* input_dims, void* const* outputs,
                               const int64_t* output_bytes);

  /* Gives the value of a smelt.Entropy node. `seed` is its attribute, or null; the runtime then
   * keeps the place in its sequence under `stream`, a small number that no other node has. */
  SmeltModuleError (*draw)(const SmeltRun* run, int64_t stream, const int64_t* seed,
                           uint64_t* value);

  /* In place of `allocate_output`, for an output that is input `input` with perhaps more rows along
   * `axis`. The memory has the input's rows in it already, and is laid out as if that axis were
   * `*capacity` long. A module that calls this never reads the input itself, so a sequence can keep
   * both in one buffer. A module with `copy_on_device` gets its device's memory, or else null, and
   * then makes the output itself. Not to be called from a task. */
  void* (*extend_input)(const SmeltRun* run, int64_t input, int64_t axis, int64_t index,
                        int64_t rank, const int64_t* shape, int64_t* capacity);

  /* For each output: how many of its last rows the caller will read, so that the others need not be
   * computed. A row runs along the last axis. INT64_MAX stands for all. */
  const int64_t* rows_to_read;

  int64_t is_in_sequence; /* so that the next run's sizes will differ a little */
  /* The outputs need only be complete for what is queued on `stream` after the run. */
  int64_t may_return_early;
};

/* Dense and row-major. `data` is null for an operand or a result that is left out. */
typedef struct SmeltKernelTensor {
  void* data;
  int64_t rank;
  const int64_t* shape;
} SmeltKernelTensor;

/* What the kernel of a plugin's operator gets. Its inputs are read-only, and it fills its outputs.
 */
typedef struct SmeltKernelCall {
  size_t struct_size;
  const SmeltRun* run; /* for `parallel_for`, `allocate` and `release` */
  const SmeltKernelTensor* inputs;
  int64_t input_count;
  const SmeltKernelTensor* outputs;
  int64_t output_count;
  const void* parameters; /* from SmeltKernel.prepare, aligned to 8 bytes */
} SmeltKernelCall;

typedef SmeltModuleError (*SmeltKernelFunction)(const SmeltKernelCall* call);

typedef struct SmeltModuleLoad {
  size_t struct_size;
  const char* bundle_path; /* the folder, spelled anew for each load, so that dlopen rereads it */
  const void* weights;     /* stays mapped until `unload` */
  int64_t weights_bytes;
  int32_t device_type;
  int32_t device_id;
} SmeltModuleLoad;

typedef struct SmeltModule {
  size_t struct_size;
  int64_t abi_version; /* SMELT_MODULE_ABI_VERSION when the module was built */
  int64_t plan_words;

  /* `input_dims` holds the sizes of every input, one input after another, in the manifest's
   * order. Fails if the model cannot run at these sizes. The result depends on nothing else. */
  SmeltModuleError (*plan)(const int64_t* input_dims, SmeltPlan* plan);

  SmeltModuleError (*run)(const SmeltRun* run);

  /* Optional, for a module that keeps state between runs, such as weights on a device. */
  SmeltModuleError (*load)(const SmeltModuleLoad* load, void** state);
  void (*unload)(void* state);

  /* Optional: the DLDeviceType of the memory that the module takes besides the processor's. If an
   * input lies there, the runtime gets each output from `allocate_on_device`. An error from `load`
   * then means that the machine cannot run the bundle. */
  int64_t device_type;
  SmeltModuleError (*allocate_on_device)(void* state, int64_t bytes, void** memory);
  void (*release_on_device)(void* state, void* memory);

  /* Optional: lets a sequence keep its caches on the device. Copies `count` blocks of `bytes`, from
   * and to either side, and returns when they are there. */
  SmeltModuleError (*copy_on_device)(void* state, void* to, int64_t to_stride, const void* from,
                                     int64_t from_stride, int64_t bytes, int64_t count);
} SmeltModule;

#ifdef __cplusplus
}
#endif

#endif /* SMELT_MODULE_H_ */
