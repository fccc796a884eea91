// A handle of one of NVIDIA's libraries that is destroyed with its owner.
#pragma once

#include <memory>
#include <type_traits>

#include "plugins/cuda/module/library.h"

namespace smelt::cuda {

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Calls create(&handle, arguments...). A failure to destroy has nobody left to tell.
template <typename Status, typename Handle, typename Create, typename... Arguments>
Owned<Handle> Make(const Create& create, const Checked<Status(Handle)>& destroy,
                   Arguments... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return {handle, destroy.unchecked};
}

}  // namespace smelt::cuda
