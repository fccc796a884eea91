#ifndef SERVER_HOST_SESSION_H_
#define SERVER_HOST_SESSION_H_

#include "server/graph/model.h"
#include "server/host/host.h"
#include "server/host/node_index.h"
#include "server/ops/registry.h"

namespace smelt::server {

// What all the callbacks of a job share.
struct Session {
  const OpRegistry& ops;
  Model& model;
  HostSettings settings;
  mutable NodeIndex index = {};

  // Null unless plugins may treat the value as a constant.
  const Tensor* ConstantOf(const Value* value) const {
    return value == nullptr || IsParameter(*value) ? nullptr : value->constant();
  }
  bool IsParameter(const Value& value) const { return settings.train && value.is_initializer; }
};

}  // namespace smelt::server

#endif  // SERVER_HOST_SESSION_H_
