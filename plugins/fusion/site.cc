#include "plugins/fusion/site.h"

#include <algorithm>

#include "plugins/fusion/role.h"

namespace smelt::fusion {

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
  }
  return inner;
}

Site Sites::OfInput(Node user, size_t index, const Site& site) {
  const Value input = user.input(index);
  const Value output = user.output();
  const Role role = RoleOf(user);
  if (role == Role::kElementwise || role == Role::kRowwise || user.IsAny({"Identity", "Expand"})) {
    return Broadcast(input, output, site);
  }

  Site inner = site;
  inner.view = View(site.view, {Dim(static_cast<int64_t>(index))}, user.id());
  inner.row_axes = 0;
  inner.in_rows = false;
  switch (role) {
    case Role::kReduction:
      inner.in_rows = site.in_rows && RowAxes(output.shape(), input.shape()) > 0;
      // Each pass over a row computes its elements again, from the first-level cache.
      if (inner.in_rows) inner.view = kResult.view;
      break;
    case Role::kContraction: {
      const Shape filter = user.input(1).shape();
      const bool has_window = user.Is("Conv") && std::any_of(filter.begin() + 2, filter.end(),
                                                             [](Dim size) { return size != 1; });
      return {.view = inner.view, .repeated = has_window, .feeds_contraction = true};
    }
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
