// Weighs computing a value again, wherever it is asked for, against storing it:
//
//   fused   its arithmetic for every element that is asked for, and the loads of its operands
//   stored  a launch, the same once for each element, a store, and then a load for each reader
//
// A value's arithmetic includes what only it uses, since that would share its kernel. So a cheap
// operator behind a costly one is stored, and a cluster is cut where the least has to be repeated.
#pragma once

#include <unordered_map>
#include <vector>

#include "plugins/fusion/site.h"
#include "smelt/plugin/graph.h"

namespace smelt::fusion {

class CostModel {
 public:
  // For each node that may join its users, in the graph's order.
  void Note(Node node);

  // Of a noted node. `regions` has the sites in each region that asks for its value.
  bool FavorsFusing(Node node, const std::vector<std::vector<Site>>& regions) const;

 private:
  // What one element costs, starting from stored values.
  struct Recipe {
    double arithmetic = 0;
    double loads = 0;
  };

  Recipe OfOperand(Value operand, Node user) const;

  std::unordered_map<Value, Recipe> recipes_;
};

}  // namespace smelt::fusion
