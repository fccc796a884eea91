/* A plugin that offers nothing, built with and without faults. */
#include "smelt/plugin.h"

#ifdef NO_ENTRY
#define smelt_plugin smelt_plug_in
#endif

void defined_nowhere(void);

SMELT_PLUGIN_EXPORT const SmeltPlugin* smelt_plugin(const SmeltHost* host) {
  static SmeltPlugin plugin = {sizeof plugin, SMELT_PLUGIN_ABI_VERSION, "bare", "1.2"};
  (void)host;
#ifdef NEWER
  plugin.abi_version = 41;
#endif
#ifdef UNRESOLVED
  defined_nowhere();
#endif
  return &plugin;
}
