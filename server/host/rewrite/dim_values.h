#ifndef SERVER_HOST_REWRITE_DIM_VALUES_H_
#define SERVER_HOST_REWRITE_DIM_VALUES_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "server/host/rewrite/draft.h"

namespace smelt::server {

// An int64 tensor with these elements, computed by standard operators from the shapes of the
// model's inputs. Fails for a size that only running the model tells.
absl::StatusOr<Value*> BuildFromShapes(Draft& draft, std::span<const Dim> elements,
                                       std::span<const int64_t> shape);

}  // namespace smelt::server

#endif  // SERVER_HOST_REWRITE_DIM_VALUES_H_
