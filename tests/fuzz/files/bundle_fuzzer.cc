// Any manifest, beside a sound module in the working folder, is either refused or loads whole. The
// module is not run: it trusts its manifest.

#include <cstdint>
#include <fstream>
#include <memory>

#include "sdk/runtime/bundle.h"
#include "sdk/runtime/context.h"
#include "sdk/runtime/description.h"
#include "sdk/runtime/failure.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::ofstream("manifest.json").write(reinterpret_cast<const char*>(data), size);
  try {
    const auto bundle = std::make_shared<smelt::runtime::Bundle>(".");
    const smelt::runtime::Description description(bundle->manifest());
    const smelt::runtime::Context context(bundle, 1);
  } catch (const smelt::runtime::Failure&) {
    return 0;
  }
  return 0;
}
