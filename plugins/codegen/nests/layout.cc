#include "plugins/codegen/nests/layout.h"

#include <vector>

namespace smelt::codegen {
namespace {

// A convolution reads fewer channels than this along the rows just as fast.
constexpr int64_t kManyChannels = 8;

// The nodes that read the value at this use, inside the region if it enters one.
std::vector<Use> Readers(const Use& use) {
  return use.node.Is("smelt.Region") ? use.node.body().inputs()[use.index].uses()
                                     : std::vector{use};
}

// Directly, or through what is computed as the convolution reads.
bool IsConvolved(const Use& use) {
  const Node reader = use.node;
  if (reader.Is("Conv")) return use.index == 0 && Typical(reader.input(0).dim(1)) >= kManyChannels;
  const bool passes_it_on =
      reader.IsAny({"Pad", "Concat"}) || (reader && reader.op_class() == OpClass::kElementwise);
  return passes_it_on && reader.input(use.index).rank() == reader.output().rank() &&
         reader.output().has_one_use() && IsConvolved(reader.output().uses()[0]);
}

// As a group normalization does, to reduce over channels and positions at once.
bool MixesChannelsWithPositions(const Use& use) {
  if (!use.node.Is("Reshape")) return false;
  const Value from = use.node.input(0);
  const Value to = use.node.output();
  return to.rank() <= from.rank() && to.dim(1) != from.dim(1);
}

}  // namespace

std::optional<Layout> WantedLayout(const Region& region) {
  const int64_t rank = region.result().rank();
  std::optional<Layout> wanted = region.SettledLayout();
  if (wanted) return wanted;
  for (const Use& outer : region.Destination().uses()) {
    if (!IsRegion(outer.node) || outer.node.attribute("row_major").Int(0) != 0)
      return RowMajor(rank);
    for (const Use& use : Readers(outer)) {
      if (IsConvolved(use)) wanted = ChannelsLast(rank);
      if (!wanted && MixesChannelsWithPositions(use)) wanted = RowMajor(rank);
    }
  }
  return wanted;
}

}  // namespace smelt::codegen
