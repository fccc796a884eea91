#include "plugins/cuda/compiler/embedded.h"

#define SMELT_EMBED(name, path)                                                                  \
  asm(".pushsection .rodata\n" #name "Begin: .incbin \"" path "\"\n" #name "End:\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char name##Begin[], name##End[]

SMELT_EMBED(kPrelude, PRELUDE);
SMELT_EMBED(kModule, MODULE);

namespace smelt::cuda {

std::string_view Prelude() { return {kPreludeBegin, kPreludeEnd}; }
std::string_view ModuleLibrary() { return {kModuleBegin, kModuleEnd}; }

}  // namespace smelt::cuda
