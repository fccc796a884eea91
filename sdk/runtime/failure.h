// How the runtime's code fails. The C API turns a Failure into a status and a message.
#ifndef SMELT_SDK_RUNTIME_FAILURE_H_
#define SMELT_SDK_RUNTIME_FAILURE_H_

#include <stdexcept>
#include <string>

#include "smelt/runtime.h"

namespace smelt::runtime {

struct Failure : std::runtime_error {
  Failure(SmeltRtStatus status, const std::string& message)
      : std::runtime_error(message), status(status) {}

  SmeltRtStatus status;
};

inline std::string Quoted(const std::string& name) { return '"' + name + '"'; }

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_FAILURE_H_
