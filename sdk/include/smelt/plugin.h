/* The plugin ABI: what a plugin exports, and the functions that the host gives it.
 *
 * A plugin is a shared library that exports one symbol, `smelt_plugin`, and links nothing of
 * Smelt. This header stands alone; smelt/plugin/ has header-only C++ over it.
 *
 * Versions. A struct that starts with `struct_size` only grows at the end, and the other structs
 * never change. Optional callbacks may be null. A host loads plugins of its own ABI version and of
 * older ones.
 *
 * Ownership. Whoever allocates frees. What a plugin describes in SmeltPlugin stays valid for as
 * long as the library is loaded. The host copies every other argument before it returns. Handles,
 * strings and pointers from the host stay valid until the callback that got them returns.
 *
 * Host functions are called only inside a callback, on its thread. They never throw, and no
 * exception may leave a callback. Functions that read accept null handles and indices out of
 * range, and answer null, zero or empty. A function with `out` and `capacity` returns the full
 * count, and writes at most `capacity` elements.
 */
#ifndef SMELT_PLUGIN_H_
#define SMELT_PLUGIN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SMELT_PLUGIN_ABI_VERSION 1

/* The one exported symbol, of type SmeltPluginEntry. */
#define SMELT_PLUGIN_ENTRY "smelt_plugin"
#define SMELT_PLUGIN_EXPORT __attribute__((visibility("default")))

/* ---- Handles and plain data ---- */

typedef struct SmeltGraph SmeltGraph; /* the main graph, or a node's body */
typedef struct SmeltNode SmeltNode;
typedef struct SmeltValue SmeltValue;
typedef struct SmeltCall SmeltCall; /* the running callback: its settings, and what it has built */
typedef struct SmeltExperiment SmeltExperiment; /* the model, ready to run on samples */

/* A symbolic integer; 0 is none. Equal handles are equal expressions. */
typedef uint64_t SmeltDim;

/* Bytes from a model: not terminated, and not always UTF-8. */
typedef struct SmeltString {
  const char* data;
  size_t size;
} SmeltString;

typedef int32_t SmeltResult;
enum {
  SMELT_OK = 0,
  SMELT_NO_MATCH = 1, /* a rule found nothing of its own */
  SMELT_DECLINED = 2, /* with a reason; the job goes on */
  SMELT_FAILED = 3,   /* with a reason; the job ends */
  SMELT_REFUSED = 4   /* likewise, but the job's target or options are at fault */
};

typedef int32_t SmeltAnswer;
enum { SMELT_NO = 0, SMELT_YES = 1, SMELT_UNKNOWN = 2 };

/* The numbers of ONNX's TensorProto.DataType; 0 is unknown. */
typedef int32_t SmeltElementType;

typedef int32_t SmeltValueKind;
enum {
  SMELT_VALUE_UNKNOWN = 0,
  SMELT_VALUE_TENSOR = 1,
  SMELT_VALUE_SEQUENCE = 2,
  SMELT_VALUE_OPTIONAL = 3,
  SMELT_VALUE_OPAQUE = 4
};

typedef int32_t SmeltOperatorClass;
enum {
  SMELT_CLASS_OPAQUE = 0,
  SMELT_CLASS_ELEMENTWISE = 1,
  SMELT_CLASS_BROADCAST = 2,
  SMELT_CLASS_MOVEMENT = 3,
  SMELT_CLASS_REDUCTION = 4,
  SMELT_CLASS_CONTRACTION = 5
};

typedef int32_t SmeltDimKind;
enum {
  SMELT_DIM_NONE = 0,
  SMELT_DIM_CONSTANT = 1,
  SMELT_DIM_SYMBOL = 2,
  SMELT_DIM_ADD = 3,
  SMELT_DIM_MUL = 4,
  SMELT_DIM_FLOOR_DIV = 5,
  SMELT_DIM_MOD = 6, /* has the sign of the divisor */
  SMELT_DIM_MIN = 7,
  SMELT_DIM_MAX = 8,
  SMELT_DIM_BROADCAST = 9 /* the second operand if the first is 1, and otherwise the first */
};

typedef int32_t SmeltRelation;
enum {
  SMELT_EQUAL = 0,
  SMELT_LESS_EQUAL = 1,
  SMELT_BROADCASTS = 2 /* equal, or one of the two is 1 */
};

/* What the model needs of its sizes in order to run. */
typedef struct SmeltFact {
  SmeltRelation relation;
  SmeltDim left;
  SmeltDim right;
  SmeltString text; /* for the message when it does not hold */
} SmeltFact;

/* Dense, row-major, little-endian, and perhaps unaligned. */
typedef struct SmeltTensor {
  SmeltElementType element_type;
  const int64_t* shape;
  size_t rank;
  const void* data;
  size_t bytes;
} SmeltTensor;

/* Input `index` of `node`, or, if `node` is null, output `index` of `graph`. */
typedef struct SmeltUse {
  SmeltGraph* graph;
  SmeltNode* node;
  size_t index;
} SmeltUse;

typedef int32_t SmeltAttributeKind;
enum {
  SMELT_ATTRIBUTE_NONE = 0,
  SMELT_ATTRIBUTE_INT = 1,     /* one int64_t */
  SMELT_ATTRIBUTE_FLOAT = 2,   /* one float */
  SMELT_ATTRIBUTE_STRING = 3,  /* `count` chars */
  SMELT_ATTRIBUTE_INTS = 4,    /* `count` int64_t */
  SMELT_ATTRIBUTE_FLOATS = 5,  /* `count` float */
  SMELT_ATTRIBUTE_STRINGS = 6, /* `count` SmeltString */
  SMELT_ATTRIBUTE_TENSOR = 7,  /* one SmeltTensor */
  SMELT_ATTRIBUTE_OTHER = 8    /* no data; for SmeltNodeSpec.like and `attributes_equal` */
};

/* Bodies are not attributes: see `node_body`. */
typedef struct SmeltAttribute {
  SmeltString name;
  SmeltAttributeKind kind;
  const void* data;
  size_t count;
} SmeltAttribute;

typedef uint32_t SmeltModes;
enum { SMELT_MODE_INFER = 1, SMELT_MODE_TRAIN = 2 };

/* What a callback runs for. */
typedef struct SmeltSettings {
  size_t struct_size;
  SmeltModes mode; /* exactly one */
  int32_t level;   /* 0 to 3 */
  int64_t opset;   /* the model's, of the default domain */
  /* Such as "cpu:x86-64-v3". Empty if the result is an ONNX model; otherwise every operator can be
   * built, whatever the opset. */
  SmeltString target;
  SmeltString precision; /* "f32", "bf16", "f16", "tf32", "int8" or "int4" */
  double tolerance;      /* the relative L2 error that an output may have; negative if not given */
  int32_t is_calibrated; /* the samples are the user's, and not made up */
} SmeltSettings;

/* A node to build. An operator is named by its type in the default domain ("Add"), and by domain,
 * dot and type in any other ("smelt.Iota"). It has the form of the newest opset. */
typedef struct SmeltNodeSpec {
  size_t struct_size;
  SmeltString op;  /* ignored with `like` */
  SmeltNode* like; /* optional: gives the operator, the bodies and the attributes not set here */
  SmeltValue* const* inputs; /* null for an optional input that is left out */
  size_t input_count;
  const SmeltAttribute* attributes; /* kind NONE removes one of `like` */
  size_t attribute_count;
  size_t output_count;
  int32_t is_pinned; /* neither this builder nor a later pass folds it */
} SmeltNodeSpec;

/* ---- What the host gives ---- */

typedef struct SmeltKernel SmeltKernel;

typedef struct SmeltHost {
  size_t struct_size;
  int64_t abi_version;

  /* The call. Options are those that the pass or backend declares; another name fails the job. */
  const SmeltSettings* (*settings)(SmeltCall* call);
  int64_t (*option_int)(SmeltCall* call, SmeltString name); /* also a bool, as 0 or 1 */
  double (*option_float)(SmeltCall* call, SmeltString name);
  SmeltString (*option_string)(SmeltCall* call, SmeltString name);
  /* Why the callback declines or fails. A host function that refuses sets it too. The report
   * counts equal reasons together, so they name no node. */
  void (*set_reason)(SmeltCall* call, SmeltString reason);
  SmeltString (*reason)(SmeltCall* call);
  /* For a pass that walks the graph itself: counts a match that it left alone. */
  void (*count_decline)(SmeltCall* call, SmeltString reason);
  /* Adds to a figure in the pass's line of the report. */
  void (*count)(SmeltCall* call, SmeltString name, int64_t amount);
  /* A line for the user, in the report. */
  void (*warn)(SmeltCall* call, SmeltString text);

  /* Dimensions. Expressions are simplified as they are built. */
  SmeltDim (*dim_constant)(int64_t value);
  SmeltDim (*dim_apply)(SmeltDimKind kind, SmeltDim left, SmeltDim right);
  SmeltDimKind (*dim_kind)(SmeltDim dim);
  SmeltDim (*dim_operand)(SmeltDim dim, size_t index); /* each operator has two */
  /* Inclusive bounds, INT64_MIN and INT64_MAX where there is none. A constant's are its value. */
  void (*dim_range)(SmeltDim dim, int64_t* lowest, int64_t* highest);
  SmeltAnswer (*dim_compare)(SmeltDim left, SmeltRelation relation, SmeltDim right);
  SmeltString (*dim_text)(SmeltDim dim);
  int64_t (*dim_id)(SmeltDim dim); /* like all ids, unique in the model and the same in every run */

  /* Graphs. Nodes come after the nodes whose outputs they use. */
  size_t (*graph_nodes)(SmeltGraph* graph, SmeltNode** out, size_t capacity);
  size_t (*graph_inputs)(SmeltGraph* graph, SmeltValue** out, size_t capacity);
  size_t (*graph_outputs)(SmeltGraph* graph, SmeltValue** out, size_t capacity);
  SmeltString (*graph_output_name)(SmeltGraph* graph, size_t index);
  /* The values of enclosing graphs that a body, or a body within it, uses, but for constants. */
  size_t (*graph_captures)(SmeltGraph* graph, SmeltValue** out, size_t capacity);
  /* What must hold whenever the graph runs. A fact may rely on those before it. */
  size_t (*graph_facts)(SmeltGraph* graph, SmeltFact* out, size_t capacity);
  SmeltNode* (*graph_owner)(SmeltGraph* graph); /* null for the main graph */

  /* Nodes. A node that a rewrite removed is not live, and has only its id. */
  int64_t (*node_id)(SmeltNode* node);
  int32_t (*node_is_live)(SmeltNode* node);
  SmeltGraph* (*node_graph)(SmeltNode* node);
  SmeltString (*node_name)(SmeltNode* node);
  SmeltString (*node_type)(SmeltNode* node);
  SmeltString (*node_domain)(SmeltNode* node); /* empty for the default domain */
  SmeltOperatorClass (*node_class)(SmeltNode* node);
  /* Whether equal inputs give equal outputs. Not so for random or undefined operators, nor for
   * nodes with one in a body. */
  int32_t (*node_is_pure)(SmeltNode* node);
  int32_t (*node_precedes)(SmeltNode* first, SmeltNode* second); /* in the order of one graph */
  size_t (*node_input_count)(SmeltNode* node);
  SmeltValue* (*node_input)(SmeltNode* node, size_t index); /* null if left out */
  size_t (*node_output_count)(SmeltNode* node);
  SmeltValue* (*node_output)(SmeltNode* node, size_t index); /* likewise */
  /* Attributes stay valid until the node changes. Kind NONE if there is none of that name. */
  SmeltAttribute (*node_attribute)(SmeltNode* node, SmeltString name);
  size_t (*node_attributes)(SmeltNode* node, SmeltAttribute* out, size_t capacity);
  int32_t (*attributes_equal)(SmeltNode* first, SmeltNode* second); /* never with bodies */
  SmeltGraph* (*node_body)(SmeltNode* node, SmeltString name);      /* "then_branch", "body" */
  size_t (*node_bodies)(SmeltNode* node, SmeltGraph** out, size_t capacity);

  /* Values: a node's output, a graph's input, or a constant, which every graph sees. */
  int64_t (*value_id)(SmeltValue* value);
  SmeltString (*value_name)(SmeltValue* value);
  SmeltNode* (*value_producer)(SmeltValue* value);
  /* In any graph, bodies included. Nodes that the callback has built count too. */
  size_t (*value_uses)(SmeltValue* value, SmeltUse* out, size_t capacity);
  int32_t (*value_is_graph_input)(SmeltValue* value);
  int32_t (*value_is_graph_output)(SmeltValue* value);
  SmeltValueKind (*value_kind)(SmeltValue* value);
  SmeltElementType (*value_element_type)(SmeltValue* value);
  /* Returns the rank, or -1 if it is unknown. */
  int64_t (*value_shape)(SmeltValue* value, SmeltDim* out, size_t capacity);
  /* The elements of a small integer or bool tensor, row-major, or -1 unless all are known. */
  int64_t (*value_contents)(SmeltValue* value, SmeltDim* out, size_t capacity);
  /* What an overridable input is when it is not given: a constant that can only be read. */
  SmeltValue* (*value_default)(SmeltValue* value);

  /* Constants. A large folded one is computed only when it is read. */
  int32_t (*value_is_constant)(SmeltValue* value);
  /* Null for strings and for values that are not constant. */
  const void* (*constant_bytes)(SmeltValue* value, size_t* bytes);
  /* Frees what `constant_bytes` holds, before the callback ends. */
  void (*constant_release)(SmeltValue* value);
  /* Elements [0, capacity), converted. Return the count, or -1 if they are not integers (or
   * bools), or not numbers. */
  int64_t (*constant_ints)(SmeltValue* value, int64_t* out, size_t capacity);
  int64_t (*constant_floats)(SmeltValue* value, double* out, size_t capacity);
  /* Equal constants have equal types, shapes and bits. The hash is cheap at any size: a large
   * folded constant has one of its own, rather than be computed for it. */
  uint64_t (*constant_hash)(SmeltValue* value);
  int32_t (*constants_equal)(SmeltValue* first, SmeltValue* second);

  /* Building. What is built enters the graph when `replace` or `replace_use` makes it needed, and
   * otherwise leaves no trace. After one of these functions refuses, they all do, up to and
   * including the next replacement, so a rule has to check only that. */
  SmeltValue* (*build_constant)(SmeltCall* call, const SmeltTensor* tensor);
  /* An int64 tensor of the given static shape that holds `dims` at run time. */
  SmeltValue* (*build_dims)(SmeltCall* call, const SmeltDim* dims, const int64_t* shape,
                            size_t rank);
  /* Infers the outputs' types, and refuses what the model's opset cannot express. A pure node on
   * constants gives constants, unless they would be much larger than its inputs. An attribute that
   * the operator does not have, or not of this kind, fails the job. */
  SmeltResult (*build_node)(SmeltCall* call, const SmeltNodeSpec* spec, SmeltValue** outputs);
  /* One constant for each output of a node on constants, whatever their size. */
  SmeltResult (*build_evaluated)(SmeltCall* call, SmeltNode* node, SmeltValue** outputs);
  /* A copy of the body's nodes on the given inputs; one value for each output of the body. */
  SmeltResult (*build_inlined)(SmeltCall* call, SmeltGraph* body, SmeltValue* const* inputs,
                               size_t input_count, SmeltValue** outputs);
  /* Drops what is built and not yet needed, and forgets a refusal. */
  void (*discard)(SmeltCall* call);

  /* Changing the graph. Each function does all of its change or, with a reason, none. Nodes that a
   * change leaves unused are removed, and graph outputs keep their names. */
  SmeltResult (*replace)(SmeltCall* call, SmeltValue* const* old_values,
                         SmeltValue* const* new_values, size_t count);
  SmeltResult (*replace_use)(SmeltCall* call, const SmeltUse* use, SmeltValue* value);
  SmeltResult (*erase)(SmeltCall* call, SmeltNode* node); /* one whose outputs are unused */
  /* For annotations on nodes of the domain "smelt"; other nodes are built anew. */
  SmeltResult (*set_attribute)(SmeltCall* call, SmeltNode* node, const SmeltAttribute* attribute);
  /* In a backend pass, replaces the node by primitives and operators that the backend keeps. In an
   * IR pass, replaces the call of a local function by its body. */
  SmeltResult (*expand)(SmeltCall* call, SmeltNode* node);
  /* Moves nodes of one graph into the body of a new `smelt.Region`. The body's inputs match the
   * region's by position, and it uses constants directly. The outputs are the values that are used
   * outside. Refuses to make a cycle. */
  SmeltResult (*fuse)(SmeltCall* call, SmeltNode* const* nodes, size_t count,
                      const SmeltAttribute* attributes, size_t attribute_count, SmeltNode** region);

  /* Answers of SmeltOperator's callbacks. A rank of -1, and a dimension of 0, are unknown. */
  void (*set_output_type)(SmeltCall* call, size_t index, SmeltElementType element_type,
                          const SmeltDim* shape, int64_t rank);
  void (*set_output)(SmeltCall* call, size_t index, SmeltValue* value);

  /* The bundle, in SmeltBackend.compile. A file's name has no folder. */
  SmeltResult (*bundle_append)(SmeltCall* call, SmeltString file, const void* data, size_t bytes);
  void (*bundle_set_target)(SmeltCall* call, SmeltString target);
  void (*bundle_require_feature)(SmeltCall* call, SmeltString feature);
  /* The next step of the profile. A region among `nodes` stands for the nodes in it. */
  void (*bundle_add_step)(SmeltCall* call, SmeltString name, SmeltString kind,
                          SmeltNode* const* nodes, size_t count);
  void (*bundle_set_figure)(SmeltCall* call, SmeltString name, int64_t value);
  /* For the detailed report: a kernel that the last step calls, and the arena's bytes that are in
   * use meanwhile; and the readable code of a kernel. */
  void (*bundle_add_call)(SmeltCall* call, SmeltString kernel, int64_t live_bytes);
  void (*bundle_set_code)(SmeltCall* call, SmeltString kernel, SmeltString code);
  /* For one of SmeltBackend.passes: its line in the report, with an empty reason unless it was
   * skipped; and what it works on as text, before it runs or after, where the user wants that. */
  void (*bundle_add_pass)(SmeltCall* call, SmeltString pass, SmeltString skip_reason,
                          double seconds, int64_t rewrites);
  int32_t (*bundle_wants_dump)(SmeltCall* call, SmeltString pass, int32_t after);
  void (*bundle_add_dump)(SmeltCall* call, SmeltString pass, int32_t after, SmeltString text);
  /* Whether the job's backend lists this in SmeltBackend.fuses. */
  int32_t (*backend_fuses)(SmeltCall* call, SmeltString what);
  /* With each symbol at 128, or as near as its range allows. */
  int64_t (*dim_typical)(SmeltDim dim);

  /* Running the model, in an IR pass. These give null, 0 or DECLINED, with a reason, if it cannot
   * run. Calibration that does not fit the model ends the job before any pass. */
  size_t (*sample_count)(SmeltCall* call);
  /* A copy of the main graph that computes `results`, and has a switch for each pair of an old and
   * a new value. While that is on, the new value takes the old one's place at every use that it
   * does not depend on itself. All of these may be built values. The copy is compiled for the
   * server's processor where it can be, so make few and run them often. */
  SmeltExperiment* (*experiment_create)(SmeltCall* call, SmeltValue* const* results,
                                        size_t result_count, SmeltValue* const* old_values,
                                        SmeltValue* const* new_values, size_t switch_count);
  /* Takes 0 or 1 for each switch. The results stay valid until the experiment runs again. */
  SmeltResult (*experiment_run)(SmeltCall* call, SmeltExperiment* experiment, size_t sample,
                                const uint8_t* switches, SmeltTensor* results);
  /* Frees its memory and its files before the callback ends. */
  void (*experiment_release)(SmeltExperiment* experiment);
  /* Tells the user how far a long pass has come. */
  void (*progress)(SmeltCall* call, SmeltString task, int64_t done, int64_t total);
  /* For the report of a lower precision: the error that a layer adds to the outputs, and the format
   * that it ends up with; and the error of the result. */
  void (*report_layer)(SmeltCall* call, SmeltNode* node, SmeltString format, double error);
  void (*report_error)(SmeltCall* call, double error);

  /* Lets operators of a further domain be built; the model imports it once one is in the graph.
   * Returns the version that counts, which is the model's own if it has one. The domains of
   * plugins' operators need no call, and have version 1. */
  int64_t (*import_domain)(SmeltCall* call, SmeltString domain, int64_t version);
  /* Null data if the model has no such key. */
  SmeltString (*metadata)(SmeltCall* call, SmeltString key);

  /* The main graph's interface, in a pass with `changes_interface`. A new input stays only if the
   * callback ends with a use of it. Each size is a constant, a size of another input, one from
   * `dim_named`, or 0 for any. */
  SmeltDim (*dim_named)(SmeltCall* call, SmeltString name);
  SmeltValue* (*build_input)(SmeltCall* call, SmeltString name, SmeltElementType element_type,
                             const SmeltDim* shape, size_t rank);
  /* Of one that is unused. A new input of the same name takes its place. */
  SmeltResult (*remove_input)(SmeltCall* call, SmeltValue* input);
  /* These add, replace whatever the type, or with null remove. */
  SmeltResult (*set_graph_output)(SmeltCall* call, SmeltString name, SmeltValue* value);
  SmeltResult (*set_metadata)(SmeltCall* call, SmeltString key, SmeltString value);

  /* The answer of SmeltKernel.prepare: at most 4096 bytes, which each call of the kernel gets. */
  void (*set_kernel_parameters)(SmeltCall* call, SmeltString bytes);
  /* For a backend that fuses "kernels": the one that the node's operator has for the target, or
   * null. `parameters` may be null. */
  const SmeltKernel* (*node_kernel)(SmeltNode* node, SmeltString* parameters);
} SmeltHost;

/* ---- What a plugin gives ----
 *
 * Names of plugins, passes, options, backends and pipelines are lower-case letters, digits and
 * hyphens. Strings are UTF-8 and end with a zero. Lists end with a null pointer, and a null list is
 * empty. Each callback gets the `data` of its struct. */

typedef int32_t SmeltOptionType;
enum {
  SMELT_OPTION_BOOL = 0,
  SMELT_OPTION_INT = 1,
  SMELT_OPTION_FLOAT = 2,
  SMELT_OPTION_STRING = 3
};

typedef struct SmeltOption {
  size_t struct_size;
  const char* name;
  const char* doc;
  SmeltOptionType type;
  const char* default_value; /* as a user would write it */
} SmeltOption;

typedef SmeltResult (*SmeltNodeCallback)(const void* data, SmeltCall* call, SmeltNode* node);
typedef SmeltResult (*SmeltGraphCallback)(const void* data, SmeltCall* call, SmeltGraph* graph);

/* The host offers a rule each node of its operators, in the bodies of If, Loop and Scan too, and
 * again when a rewrite changes what is next to the node. */
typedef struct SmeltRule {
  size_t struct_size;
  const char* const* ops; /* empty for all */
  const void* data;
  SmeltNodeCallback apply;
} SmeltRule;

typedef int32_t SmeltPassKind;
enum {
  SMELT_PASS_IR = 0,     /* needs no target, and keeps the model standard ONNX */
  SMELT_PASS_BACKEND = 1 /* runs on the lowered graph */
};

typedef struct SmeltPass {
  size_t struct_size;
  const char* name;
  const char* doc; /* one line */
  SmeltPassKind kind;
  int32_t level;    /* the lowest at which it runs */
  SmeltModes modes; /* 0 for all */
  int32_t required; /* a result needs it, so it cannot be disabled */
  /* Backends' names, "fuses:WHAT" for those that fuse it, "onnx" for optimizing; empty for all. */
  const char* const* targets;
  /* The stages of pipelines that it joins by itself, and its place there, lowest first. */
  const char* const* stages;
  int32_t order;
  const SmeltOption* const* options;
  /* Either rules, tried in order, or `run`. That gets the main graph and then each body that is
   * left, other than those of regions. */
  const SmeltRule* const* rules;
  const void* data;
  SmeltGraphCallback run;
  /* It runs only in jobs that ask for one of these, as in SmeltSettings; empty for all. */
  const char* const* precisions;
  /* An IR pass may change the model's inputs, outputs and metadata. The report says how it did. */
  int32_t changes_interface;
} SmeltPass;

typedef struct SmeltBackend {
  size_t struct_size;
  const char* name; /* the part of a target before the colon */
  const char* doc;
  const char* const* architectures; /* what may follow the colon, for `smelt describe` */
  const char* fingerprint;          /* of tools outside the plugin's file that decide its output */
  const SmeltOption* const* options;
  const void* data;
  /* Optional. OK keeps a composite operator from being expanded. */
  SmeltNodeCallback keeps_whole;
  /* Optional. Asked of each node after lowering; DECLINED lists it as unsupported. */
  SmeltNodeCallback supports;
  SmeltGraphCallback compile;
  /* Optional. Loads the tools that are too costly for every worker to load, and gives their
   * fingerprint. The text, and what it says, must hold for as long as the process lives. */
  const char* (*load_tools)(const void* data);
  /* Optional. The names of the passes that `compile` runs on a form of its own. Users know them as
   * "BACKEND.PASS". */
  const char* const* passes;
  /* Optional. What its kernels can compute as one region:
   *   "loops"      elementwise operators, movement and reductions, with each other
   *   "products"   a MatMul or a Conv, with what feeds it and what follows it
   *   "attention"  two MatMuls, with a Softmax and elementwise operators between them
   *   "results"    several results of one shape
   *   "quantized"  as "products", the integer and block products that docs/operators.md lists; it
   *                also takes the precisions f16, int8 and int4 from passes
   *   "blocks"     of those only smelt.BlockMatMul, without `rounds`
   *   "halves"     nothing more, but it takes the precisions f16 and bf16 from passes, as tensors
   *   "siblings"   nothing more, but products that share an input come as one
   *   "state"      smelt.WriteRows, and a cache that stays where it is from one run to the next
   *   "selection"  smelt.PickBoxes
   *   "kernels"    nothing more, but it calls those that operators bring: see `node_kernel` */
  const char* const* fuses;
} SmeltBackend;

typedef struct SmeltPipeline {
  size_t struct_size;
  const char* name;
  const char* doc;
  const char* text; /* a smelt.v1.Pipeline in protobuf's text format */
} SmeltPipeline;

/* Machine code for an operator, which the backend links into the bundle's module. */
struct SmeltKernel {
  size_t struct_size;
  const char* target; /* for all targets that start with this, such as "cpu:x86-64" */
  const void* object; /* a position-independent ELF object that needs at most the C library */
  size_t object_bytes;
  const char* symbol; /* of a SmeltKernelFunction, which smelt/module.h declares */
  const void* data;
  /* Optional. Declines the nodes that it cannot compute, and may call `set_kernel_parameters`. */
  SmeltNodeCallback prepare;
};

/* The definition of an operator outside the default domain. */
typedef struct SmeltOperator {
  size_t struct_size;
  const char* domain;
  const char* type;
  const char* doc;
  SmeltOperatorClass op_class;
  int32_t is_pure;
  const void* data;
  /* Calls `set_output_type` for each output. */
  SmeltNodeCallback infer;
  /* Optional. Builds the same result from other operators, and calls `set_output`. */
  SmeltNodeCallback expand;
  /* Optional. The node's inputs are constants; calls `set_output` with constants. */
  SmeltNodeCallback evaluate;
  /* The first that takes a node is used in place of `expand`. */
  const SmeltKernel* const* kernels;
} SmeltOperator;

typedef struct SmeltPlugin {
  size_t struct_size;
  int64_t abi_version; /* SMELT_PLUGIN_ABI_VERSION when the plugin was built */
  const char* name;
  const char* version;
  const SmeltPass* const* passes;
  const SmeltBackend* const* backends;
  const SmeltPipeline* const* pipelines;
  const SmeltOperator* const* operators;
  const char* error;       /* not null if the plugin cannot work on this machine, and why */
  const char* fingerprint; /* of anything outside its file that decides what it does */
  /* Optional, for a plugin that loads others: it is given each file in the plugin folders whose
   * name ends in this way, and describes it, or returns null if that is no plugin. */
  const char* script_suffix;
  const struct SmeltPlugin* (*load_script)(const char* path);
} SmeltPlugin;

/* `host` stays valid for as long as the library is loaded. It may be older than the plugin, so the
 * entry only keeps it and returns the description. */
typedef const SmeltPlugin* (*SmeltPluginEntry)(const SmeltHost* host);

#ifdef __cplusplus
}
#endif

#endif /* SMELT_PLUGIN_H_ */
