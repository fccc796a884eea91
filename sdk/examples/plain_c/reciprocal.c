/* A pass in plain C:  Div(1, x)  =>  Reciprocal(x) */

#include <string.h>

#include "smelt/plugin.h"

enum { kFloat32 = 1 };

static const SmeltHost* host;

static SmeltString Text(const char* text) { return (SmeltString){text, strlen(text)}; }

static SmeltResult FormReciprocal(const void* data, SmeltCall* call, SmeltNode* division) {
  (void)data;
  double dividend = 0;
  if (host->constant_floats(host->node_input(division, 0), &dividend, 1) != 1 || dividend != 1) {
    return SMELT_NO_MATCH;
  }
  SmeltValue* x = host->node_input(division, 1);
  if (host->value_element_type(x) != kFloat32) {
    host->set_reason(call, Text("the divisor is not float32"));
    return SMELT_DECLINED;
  }

  const SmeltNodeSpec spec = {.struct_size = sizeof spec,
                              .op = Text("Reciprocal"),
                              .inputs = &x,
                              .input_count = 1,
                              .output_count = 1};
  SmeltValue* reciprocal = NULL;
  SmeltValue* quotient = host->node_output(division, 0);
  /* If building is refused, so is the replacement, with the same reason. */
  host->build_node(call, &spec, &reciprocal);
  return host->replace(call, &quotient, &reciprocal, 1);
}

static const SmeltRule kRule = {
    .struct_size = sizeof(SmeltRule),
    .ops = (const char* const[]){"Div", NULL},
    .apply = FormReciprocal,
};

static const SmeltPass kPass = {
    .struct_size = sizeof(SmeltPass),
    .name = "example-reciprocal",
    .doc = "Turns 1 / x into Reciprocal(x).",
    .level = 1,
    .stages = (const char* const[]){"prepare", NULL},
    .rules = (const SmeltRule* const[]){&kRule, NULL},
};

static const SmeltPlugin kPlugin = {
    .struct_size = sizeof(SmeltPlugin),
    .abi_version = SMELT_PLUGIN_ABI_VERSION,
    .name = "example-reciprocal",
    .version = "1",
    .passes = (const SmeltPass* const[]){&kPass, NULL},
};

SMELT_PLUGIN_EXPORT const SmeltPlugin* smelt_plugin(const SmeltHost* table) {
  host = table;
  return &kPlugin;
}
