#ifndef SERVER_HOST_NODE_INDEX_H_
#define SERVER_HOST_NODE_INDEX_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "server/graph/model.h"

namespace smelt::server {

// A model's nodes by operator, kept from pass to pass while no node is added. Most passes want few
// nodes, and walking a graph that has outgrown the processor's caches would be most of their time.
class NodeIndex {
 public:
  // In the graph's order. `wanted` is asked about one node of each operator. Some of the nodes may
  // have been erased.
  std::vector<Node*> Select(Model& model, const std::function<bool(const Node&)>& wanted);
  int64_t size() const { return static_cast<int64_t>(nodes_.size()); }

 private:
  int64_t node_id_limit_ = -1;
  std::vector<Node*> nodes_;
  std::vector<size_t> operators_;  // of each node, as an index into `examples_`
  std::vector<const Node*> examples_;
};

}  // namespace smelt::server

#endif  // SERVER_HOST_NODE_INDEX_H_
