#include "plugins/fusion/site.h"

#include <utility>

#include "plugins/fusion/role.h"

namespace smelt::fusion {
namespace {

// Each thread gathers the rows for its share of the weights. Products of two computed tensors come
// in batches, and threads mostly take different ones.
constexpr double kGatheringsForWeights = 4;
constexpr double kGatheringsForBatches = 2;

Site OfOperand(Node contraction, size_t index, int view) {
  const Value right = contraction.input(1);
  double taps = 1;
  for (int64_t axis = 2; contraction.Is("Conv") && axis < right.rank(); ++axis) {
    taps *= static_cast<double>(Typical(right.dim(axis)));
  }
  const double times = right.is_constant() ? kGatheringsForWeights : kGatheringsForBatches;
  return {.view = view,
          .elements = ElementsOf(contraction.input(index)) * taps * times,
          .repeated = taps > 1};
}

}  // namespace

Site Sites::OfResult(Node node) {
  return {
      .elements = ElementsOf(node.output()), .in_rows = true, .in_loop = true, .is_result = true};
}

Site Sites::InEpilogue(Node node) {
  return {.view = View(0, node.output().shape(), -1), .elements = ElementsOf(node.output())};
}

int Sites::View(int outer, const Shape& shape, int64_t through) {
  std::vector<int64_t> sizes;
  for (Dim dim : shape) sizes.push_back(dim.id());
  return views_.try_emplace({outer, sizes, through}, views_.size() + 1).first->second;
}

Site Sites::Broadcast(Value input, Value output, const Site& site) {
  if (SameShape(input, output)) return site;
  Site inner = site;
  inner.view = View(site.view, input.shape(), -1);
  inner.row_axes = site.in_rows ? RowAxes(input.shape(), output.shape()) : 0;
  if (inner.row_axes == 0) {
    inner.in_rows = false;
    inner.repeated |= Product(input.shape()) != Product(output.shape());
  } else {
    inner.elements = site.elements / ElementsOf(output) * ElementsOf(input);
  }
  return inner;
}

Site Sites::OfInput(Node user, size_t index, Site site) {
  const Value input = user.input(index);
  const Value output = user.output();
  const Role role = RoleOf(user);
  // Such a Concat has a loop nest for each part. Elsewhere, each element computes every part.
  if (std::exchange(site.is_result, false) && user.Is("Concat")) site.elements = ElementsOf(input);
  if (role == Role::kElementwise || role == Role::kRowwise || user.IsAny({"Identity", "Expand"})) {
    Site inner = Broadcast(input, output, site);
    if (role == Role::kRowwise) inner.pass = user.id();
    return inner;
  }

  Site inner = site;
  inner.view = View(site.view, {Dim(static_cast<int64_t>(index))}, user.id());
  inner.row_axes = 0;
  inner.in_rows = false;
  switch (role) {
    case Role::kReduction:
      inner.in_rows = site.in_rows && RowAxes(output.shape(), input.shape()) > 0;
      if (inner.in_rows) inner.view = Site().view;
      inner.pass = user.id();
      inner.elements = site.elements / ElementsOf(output) * ElementsOf(input);
      break;
    case Role::kContraction:
      return OfOperand(user, index, inner.view);
    case Role::kSelection:
      inner.in_loop = false;
      inner.repeated |= !user.IsAny({"Pad", "Concat"});
      break;
    default:
      inner.repeated |= user.Is("smelt.Windows");
  }
  return inner;
}

}  // namespace smelt::fusion
