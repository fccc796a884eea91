#include "server/host/node_index.h"

#include <map>
#include <string_view>
#include <utility>

namespace smelt::server {

std::vector<Node*> NodeIndex::Select(Model& model, const std::function<bool(const Node&)>& wanted) {
  if (std::exchange(node_id_limit_, model.node_id_limit()) != model.node_id_limit()) {
    nodes_ = AllNodes(model.graph());
    operators_.clear();
    examples_.clear();
    std::map<std::pair<std::string_view, std::string_view>, size_t> known;
    for (const Node* node : nodes_) {
      const auto [it, is_new] = known.try_emplace({node->op_type(), node->domain()}, known.size());
      if (is_new) examples_.push_back(node);
      operators_.push_back(it->second);
    }
  }
  std::vector<bool> is_wanted(examples_.size());
  for (size_t i = 0; i < examples_.size(); ++i) is_wanted[i] = wanted(*examples_[i]);
  std::vector<Node*> selected;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (is_wanted[operators_[i]]) selected.push_back(nodes_[i]);
  }
  return selected;
}

}  // namespace smelt::server
