// Text for people to read, in dumps and tests:
//
//   graph(%x: float32[n,4]) {
//     %0: float32[4,n] = Transpose(%x) {perm=[1,0]}
//     %y: float32[4,n] = Mul(%0, float32[]{2})
//     return %y
//   }
#ifndef SERVER_GRAPH_PRINTER_H_
#define SERVER_GRAPH_PRINTER_H_

#include <string>

#include "server/graph/graph.h"

namespace smelt::server {

std::string ToString(const Graph& graph);
// Shows the elements only of a small tensor.
std::string ToString(const Tensor& tensor);

}  // namespace smelt::server

#endif  // SERVER_GRAPH_PRINTER_H_
