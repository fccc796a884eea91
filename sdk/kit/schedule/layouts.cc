// layouts: chooses, over the whole graph, which tensors have their channels innermost.
//
//   x - Relu - pool - Tanh - Conv - Resize - Add - y
//   rows  rows  |  channels  channels  |  rows  rows
//
// Convolutions want them there, and everything that is no region wants row-major tensors. The
// regions in between work in either layout, but one on each path has to turn its tensor. The
// cheapest set of those is a minimum cut. A value that this pass leaves open is up to its template.

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sdk/kit/schedule/minimum_cut.h"
#include "smelt/kit/schedule/passes.h"

namespace smelt::kit {
namespace {

// A convolution has to scatter a row-major result, where a loop nest turns whole blocks.
constexpr int64_t kScatteredOverTurned = 8;

// A convolution of floats reads fewer channels than this along the rows just as fast.
constexpr int64_t kManyChannels = 8;

// The nodes that read the value at this use, inside the region if it enters one.
std::vector<Use> Readers(const Use& use) {
  return ClassOf(use.node) == Class::kRegion ? use.node.body().inputs()[use.index].uses()
                                             : std::vector{use};
}

// Directly, or through what is computed as the convolution reads.
bool IsConvolved(const Use& use) {
  const Node reader = use.node;
  const Class of = ClassOf(reader);
  if (of == Class::kConv) {
    return use.index == 0 && (Typical(reader.input(0).dim(1)) >= kManyChannels ||
                              PrimitiveOf(reader).quantization == Quantization::kBytes);
  }
  const bool passes_it_on = of == Class::kPad || of == Class::kConcat ||
                            of == Class::kElementwise || of == Class::kIdentity;
  return passes_it_on && reader.input(use.index).rank() == reader.output().rank() &&
         reader.output().has_one_use() && IsConvolved(reader.output().uses()[0]);
}

// As a group normalization does, to reduce over channels and positions at once.
bool MixesChannelsWithPositions(const Use& use) {
  if (ClassOf(use.node) != Class::kReshape) return false;
  const Value from = use.node.input(0);
  const Value to = use.node.output();
  return to.rank() <= from.rank() && to.dim(1) != from.dim(1);
}

// What the nodes that read them ask for, if anything. A region can ask for its operands' layout
// with the attribute "row_major" or "channels_last".
std::optional<Layout> AskedByReaders(const std::vector<Value>& values) {
  const int64_t rank = values[0].rank();
  std::optional<Layout> asked;
  for (Value value : values) {
    for (const Use& outer : value.uses()) {
      if (!IsRegion(outer.node) || outer.node.attribute("row_major").Int(0) != 0)
        return RowMajor(rank);
      if (outer.node.attribute("channels_last").Int(0) != 0) asked = ChannelsLast(rank);
      for (const Use& use : Readers(outer)) {
        if (IsConvolved(use)) asked = ChannelsLast(rank);
        if (!asked && MixesChannelsWithPositions(use)) asked = RowMajor(rank);
      }
    }
  }
  return asked;
}

bool HasTwoLayouts(Value value) {
  return value.rank() > 2 &&
         !SameOrder(value.shape(), RowMajor(value.rank()), ChannelsLast(value.rank()));
}

// Whether the channels stay axis 1 from its operands to its result.
bool WorksInEither(const Region& region) {
  return std::ranges::all_of(region.nodes(), [](Node node) {
    const Class of = ClassOf(node);
    if (of != Class::kReshape) return of != Class::kTranspose && !IsContraction(of);
    return node.input(0).dim(0) == node.output().dim(0) &&
           node.input(0).dim(1) == node.output().dim(1);
  });
}

// The side of the source is channels-last.
class Chooser {
 public:
  explicit Chooser(Schedule& schedule) : schedule_(schedule), storage_(schedule.storage) {}

  void Note(const Region& region) {
    const std::vector<Value> results = region.node().outputs();
    const Value result = results[0];
    const std::optional<Layout> asked = AskedByReaders(results);
    if (asked) storage_.wanted[result] = *asked;
    if (!HasTwoLayouts(result)) return;

    const Class product = ClassOf(region.product());
    const bool is_free = WorksInEither(region);
    if (product == Class::kMatMul || (product != Class::kConv && !is_free && !asked)) {
      for (Value value : results)
        vertices_.try_emplace(
            value, product == Class::kMatMul ? std::optional(MinimumCut::kSink) : std::nullopt);
      return;
    }
    const Value destination = region.Destination();
    const size_t vertex = VertexOf(destination);
    for (Value value : results) vertices_[value] = vertex;
    if (asked && destination == result) {
      const bool is_row_major = *asked == RowMajor(result.rank());
      cut_.Join(vertex, is_row_major ? MinimumCut::kSink : MinimumCut::kSource, MinimumCut::kNever);
    }
    if (product == Class::kConv)
      Join(destination, MinimumCut::kSource, kScatteredOverTurned * Weight(result));
    for (Value operand : is_free ? region.node().inputs() : std::vector<Value>()) {
      if (operand.is_constant() || operand.rank() != result.rank() || !HasTwoLayouts(operand))
        continue;
      const std::optional<size_t> other =
          vertices_.try_emplace(operand, MinimumCut::kSink).first->second;
      if (other) Join(destination, *other, std::max(Weight(operand), Weight(result)));
    }
  }

  // Returns how many results get a layout that their own readers did not ask for.
  int64_t Choose() {
    const std::vector<bool> is_row_major = cut_.SideOfSink();
    int64_t chosen = 0;
    for (const auto& [result, other] : edges_) {
      const bool wants_rows = is_row_major[vertices_.at(result).value()];
      if (wants_rows == is_row_major[other]) continue;
      const Layout layout = (wants_rows ? RowMajor : ChannelsLast)(result.rank());
      chosen += storage_.wanted.try_emplace(result, layout).second ? 1 : 0;
    }
    return chosen;
  }

 private:
  int64_t Weight(Value value) const {
    return std::clamp<int64_t>(schedule_.input_sizes.TypicalBytes(value), 1, int64_t{1} << 32);
  }

  size_t VertexOf(Value value) {
    std::optional<size_t>& vertex = vertices_[value];
    if (!vertex) vertex = cut_.AddVertex();
    return *vertex;
  }

  void Join(Value result, size_t other, int64_t weight) {
    cut_.Join(VertexOf(result), other, weight);
    edges_.emplace_back(result, other);
  }

  const Schedule& schedule_;
  Storage& storage_;
  MinimumCut cut_;
  // Empty for a value whose template is sure to know better. What no region makes is row-major.
  std::unordered_map<Value, std::optional<size_t>> vertices_;
  std::vector<std::pair<Value, size_t>> edges_;  // From a result to what it is made of.
};

}  // namespace

int64_t ChooseLayouts(Schedule& schedule) {
  Chooser chooser(schedule);
  ForEachCommand(schedule.main, [&](const Command& command) {
    if (IsRegion(command.node)) chooser.Note(Region(command.node, schedule.storage));
  });
  return chooser.Choose();
}

}  // namespace smelt::kit
