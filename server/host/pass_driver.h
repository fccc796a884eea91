// Offers a pass the graphs, or its rules the nodes, of a model.
#ifndef SERVER_HOST_PASS_DRIVER_H_
#define SERVER_HOST_PASS_DRIVER_H_

#include "server/host/options.h"
#include "server/host/session.h"

namespace smelt::server {

PassResult DrivePass(const Session& session, const LoadedPass& pass, const Options& options);

}  // namespace smelt::server

#endif  // SERVER_HOST_PASS_DRIVER_H_
