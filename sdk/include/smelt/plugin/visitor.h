// Walking a graph and all its bodies, with a handler for each type of operator.
//
//   Visit(graph, On("Conv", [&](Node conv) { ++convolutions; }),
//                On({"Gemm", "MatMul"}, [&](Node product) { ++products; }),
//                Otherwise([&](Node node) { ++others; }));
#ifndef SMELT_PLUGIN_VISITOR_H_
#define SMELT_PLUGIN_VISITOR_H_

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "smelt/plugin/graph.h"
#include "smelt/plugin/outcome.h"
#include "smelt/plugin/rewriter.h"

namespace smelt {

template <typename Function>
struct Handler {
  std::vector<std::string_view> ops;  // empty for all
  Function function;

  bool Takes(Node node) const {
    for (std::string_view op : ops) {
      if (node.Is(op)) return true;
    }
    return ops.empty();
  }
};

template <typename Function>
Handler<Function> On(std::initializer_list<std::string_view> ops, Function function) {
  return {ops, std::move(function)};
}
template <typename Function>
Handler<Function> On(const char* op, Function function) {
  return {{op}, std::move(function)};
}
template <typename Function>
Handler<Function> Otherwise(Function function) {
  return {{}, std::move(function)};
}

// Gives each node to the first handler that takes it: in order, and a node before those in its
// bodies. A handler may rewrite; nodes that it removes are skipped, and those that it adds are not
// visited.
template <typename... Functions>
void Visit(Graph graph, const Handler<Functions>&... handlers) {
  std::vector<Node> stack;
  const auto push = [&](Graph body) {
    const std::vector<Node> nodes = body.nodes();
    stack.insert(stack.end(), nodes.rbegin(), nodes.rend());
  };
  for (push(graph); !stack.empty();) {
    const Node node = stack.back();
    stack.pop_back();
    if (!node.is_live()) continue;
    static_cast<void>(((handlers.Takes(node) && (handlers.function(node), true)) || ...));
    const std::vector<Graph> bodies = node.bodies();
    for (auto body = bodies.rbegin(); body != bodies.rend(); ++body) push(*body);
  }
}

// Visit() for handlers that return an Outcome, as rules do. Declines go to the report, and the
// first failure ends the walk.
template <typename... Functions>
Outcome Mutate(Graph graph, Rewriter& rewriter, const Handler<Functions>&... handlers) {
  Outcome result = Ok();
  const auto tallied = [&](const auto& handler) {
    const auto apply = [&](Node node) {
      if (result.failed()) return;
      Outcome outcome = handler.function(node);
      rewriter.Tally(outcome);
      rewriter.Discard();
      if (outcome.failed()) result = std::move(outcome);
    };
    return Handler<decltype(apply)>{handler.ops, apply};
  };
  Visit(graph, tallied(handlers)...);
  return result;
}

}  // namespace smelt

#endif  // SMELT_PLUGIN_VISITOR_H_
