#include "plugins/cuda/compiler/padding.h"

#include <vector>

namespace smelt::cuda {
namespace {

constexpr int64_t kAlignedBytes = 16;
// A smaller matrix takes no time either way.
constexpr int64_t kLeastSide = 32;

Value Padded(Value x, int64_t axis, int64_t count, Builder& graph) {
  if (count == 0) return x;
  std::vector<int64_t> pads(2 * x.rank());
  pads[x.rank() + axis] = count;
  return graph.Build("Pad", {x, graph.Ints(pads), graph.Scalar(x.element_type(), 0)});
}

}  // namespace

Node PadForTensorCores(Node product, Rewriter& graph) {
  const Value x = product.input(0);
  const Value weights = product.input(1);
  const bool is_conv = product.Is("Conv");
  const int64_t width = BytesOf(weights.element_type());
  const int64_t depth_axis = is_conv ? 1 : 0;
  const int64_t depth = *weights.dim(depth_axis).constant();
  const int64_t columns = *weights.dim(1 - depth_axis).constant();
  const auto lacking = [&](int64_t size) { return -size & (kAlignedBytes / width - 1); };
  const bool has_tensor_cores = width < 4 || graph.precision() != "f32";
  // An image's three channels get a fourth in any case, as cuDNN takes no fewer.
  const bool is_worth_it =
      is_conv ? product.attribute("group").Int(1) == 1 && (has_tensor_cores || depth == 3)
              : has_tensor_cores && std::min(depth, columns) >= kLeastSide;
  const int64_t more_columns = has_tensor_cores ? lacking(columns) : 0;
  if (!is_worth_it || lacking(depth) + more_columns == 0) return product;

  const Value wider = Padded(Padded(weights, depth_axis, lacking(depth), graph), 1 - depth_axis,
                             more_columns, graph);
  const Value y =
      graph.Clone(product, {Padded(x, is_conv ? 1 : x.rank() - 1, lacking(depth), graph), wider});
  const auto all = [&](int64_t number) { return graph.Ints(std::vector(y.rank(), number)); };
  const auto cut = [&] {
    return graph.Build("smelt.StridedSlice",
                       {y, all(0), all(1), graph.Dims(product.output().shape())});
  };
  if (y && wider.is_constant() && graph.Replace(product, more_columns > 0 ? cut() : y).ok()) {
    return y.producer();
  }
  graph.Discard();
  return product;
}

}  // namespace smelt::cuda
