#include "plugins/fusion/grouping.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "plugins/fusion/cost.h"
#include "plugins/fusion/epilogue.h"
#include "plugins/fusion/further_results.h"
#include "plugins/fusion/shapes.h"
#include "plugins/fusion/site.h"
#include "smelt/kit/region.h"

namespace smelt::fusion {
namespace {

// These bound a kernel's code, which has a copy of a node for each of its sites.
constexpr size_t kMostSites = 24;
constexpr size_t kMostConcatPieces = 3;
constexpr int kMostReductions = 4;

constexpr int64_t kFewChannels = 4;
constexpr int kStepsToLookBack = 8;

// How a value follows from a reduction. It would tear the reduction from the loop that uses its
// result if it joined a region that has no room for the reduction too.
enum class Descent { kNone, kReduced, kRow };

class Grouping {
 public:
  Grouping(Graph graph, Rewriter& rewriter, const GroupingOptions& options)
      : rewriter_(rewriter), nodes_(graph.nodes()), options_(options) {}

  Outcome Fuse() {
    std::erase_if(nodes_, [&](Node node) { return !MayFuse(node); });
    for (Node node : nodes_) {
      if (members_.contains(node)) continue;
      if (IsContraction(ClassOf(node))) {
        GroupEpilogue(node);
      } else {
        NoteDescent(node);
        if (!FollowsReduction(node)) costs_.Note(node);
      }
    }
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (!members_.contains(*node)) SMELT_TRY(Place(*node));
    }
    if (options_.allows_further_results) JoinFurtherResults(groups_, options_.most_nodes);
    for (const Group& group : groups_) {
      // A function of an ONNX model takes no attribute.
      Attributes attributes;
      if (rewriter_.is_compiling()) {
        attributes.emplace_back(kFormedHere, true);
        if (group.is_attention) attributes.emplace_back(kit::kIsAttention, true);
      }
      if (group.nodes.size() > 1) SMELT_TRY(rewriter_.Fuse(group.nodes, attributes));
    }
    return Ok();
  }

 private:
  struct Member {
    size_t group;
    std::vector<Site> sites;
  };

  // What one region wants of a value.
  struct Demand {
    std::vector<Use> uses;
    std::vector<Site> sites;
  };

  bool MayFuse(Node node) const { return HasElements(node) && options_.may_fuse(node); }

  void Join(Node node, size_t group, std::vector<Site> sites) {
    groups_[group].nodes.push_back(node);
    groups_[group].reductions += IsReducing(ClassOf(node)) ? 1 : 0;
    members_[node] = {group, std::move(sites)};
  }

  void GroupEpilogue(Node contraction) {
    const EpilogueLimits limits{options_.most_nodes / 2, options_.joins_attention, [&](Node node) {
                                  return MayFuse(node) && !members_.contains(node);
                                }};
    const auto [nodes, is_attention] = WithEpilogue(contraction, limits);
    groups_.push_back(
        {.root = nodes.back(), .contraction = contraction, .is_attention = is_attention});
    for (Node node : nodes) {
      Join(node, groups_.size() - 1, {sites_.InEpilogue(node)});
    }
  }

  Descent DescentOf(Value value) const {
    const auto found = descents_.find(value);
    return found == descents_.end() ? Descent::kNone : found->second;
  }

  void NoteDescent(Node node) {
    const Class of = ClassOf(node);
    Descent& descent = descents_[node.output()];
    if (of == Class::kReduction) descent = Descent::kReduced;
    if (of == Class::kRowwise) descent = Descent::kRow;
    if (ClassOf(node) == Class::kReshape && DescentOf(node.input(0)) == Descent::kReduced)
      descent = Descent::kReduced;
    if (of != Class::kElementwise || WidensBytes(node)) return;
    // An outer product is no computation within a row.
    const auto has_rows = [&](Value input) { return SameShape(input, node.output()); };
    if (std::ranges::none_of(node.inputs(), has_rows)) return;
    for (Value input : node.inputs()) {
      if (has_rows(input)) {
        descent = std::max(descent, DescentOf(input));
      } else if (DescentOf(input) != Descent::kNone &&
                 RowAxes(input.shape(), node.output().shape()) > 0) {
        descent = Descent::kRow;
      }
    }
  }

  // By region. Empty if the value must be stored, for a user that is in none.
  std::map<size_t, Demand> DemandsOn(Node node) {
    std::map<size_t, Demand> demands;
    for (const Use& use : node.output().uses()) {
      const auto user = members_.find(use.node);
      if (user == members_.end()) return {};
      Demand& demand = demands[user->second.group];
      demand.uses.push_back(use);
      for (const Site& outer : user->second.sites) {
        const Site site = sites_.OfInput(use.node, use.index, outer);
        if (std::find(demand.sites.begin(), demand.sites.end(), site) == demand.sites.end()) {
          demand.sites.push_back(site);
        }
      }
    }
    return demands;
  }

  bool FollowsReduction(Node node) const { return DescentOf(node.output()) != Descent::kNone; }

  static bool IsFree(Node node) {
    const Class of = ClassOf(node);
    return IsFreeMovement(of) || WidensBytes(node) ||
           (of == Class::kElementwise && node.output().element_count() == 1);
  }

  static bool MovesLastAxis(Node transpose) {
    const std::vector<int64_t> perm = transpose.attribute("perm").Ints();
    return std::ranges::max_element(perm) - perm.begin() + 1 < std::ssize(perm);
  }

  static bool GathersRows(Node node) {
    return node.Is("Gather") && kit::AxisOf(node) + 1 < node.input(0).rank();
  }

  // How many of its elements are gathered, by whole rows.
  static double GatheredFrom(Value value) {
    double elements = 0;
    for (const Use& use : value.uses()) {
      if (!use.node || use.index != 0) continue;
      if (ClassOf(use.node) == Class::kReshape) elements += GatheredFrom(use.node.output());
      if (GathersRows(use.node)) elements += ElementsOf(use.node.output());
    }
    return elements;
  }

  static bool ComesFromGatheredRows(Value value, int depth = kStepsToLookBack) {
    const Node node = value.producer();
    if (GathersRows(node)) return true;
    return depth > 0 && ClassOf(node) == Class::kElementwise &&
           std::ranges::any_of(node.inputs(), [&](Value input) {
             return SameShape(input, value) && ComesFromGatheredRows(input, depth - 1);
           });
  }

  static bool LosesItsLastAxis(Value value) {
    const Node user = value.only_user();
    const Class of = ClassOf(user);
    if (of == Class::kTranspose) return MovesLastAxis(user);
    return (of == Class::kElementwise || of == Class::kReshape) && LosesItsLastAxis(user.output());
  }

  static bool IsBetterStored(Node node) {
    const Node user = node.output().only_user();
    // Lowering leaves no such copy, so a pass has asked for it.
    if (ClassOf(node) == Class::kIdentity && node.input(0).is_graph_input()) return true;
    // Each such row would be read element by element, again and again.
    if (ClassOf(node) == Class::kTranspose && MovesLastAxis(node))
      return GatheredFrom(node.output()) > 2 * ElementsOf(node.output());
    if (ClassOf(node) == Class::kReduction) {
      // Threads can share the first of two reductions. Gathered rows are best summed as rows.
      return ClassOf(user) == Class::kReduction ||
             (ComesFromGatheredRows(node.input(0)) && LosesItsLastAxis(node.output()));
    }
    // The bytes of one pixel are too few to copy under a guard.
    return ClassOf(node) == Class::kPad && ClassOf(user) == Class::kConv &&
           BytesOf(node.output().element_type()) == 1 &&
           Typical(node.output().dim(1)) <= kFewChannels;
  }

  // Whether the loop nest has a place for what follows from a reduction.
  bool HasPlaceFor(Node node, const Site& site, const Group& group) const {
    if (!site.in_loop || group.reductions >= kMostReductions) return false;
    if (ClassOf(node) == Class::kReduction && site.row_axes > 0) {
      return RowAxes(node.output().shape(), node.input(0).shape()) > 0;
    }
    return DescentOf(node.output()) == Descent::kReduced || site.in_rows;
  }

  bool Fits(Node node, const std::map<size_t, Demand>& demands) const {
    std::vector<std::vector<Site>> regions;
    for (const auto& [number, demand] : demands) {
      if (groups_[number].nodes.size() >= options_.most_nodes || demand.sites.size() > kMostSites) {
        return false;
      }
      regions.push_back(demand.sites);
    }
    if (regions.empty()) return false;
    if (IsBetterStored(node)) return false;
    const std::vector<Site>& sites = regions[0];
    const bool has_one_access =
        regions.size() == 1 && std::ranges::all_of(sites, [&](const Site& site) {
          return site.access == sites[0].access;
        });
    if (FollowsReduction(node)) {
      const Group& group = groups_[demands.begin()->first];
      return has_one_access && std::ranges::all_of(sites, [&](const Site& site) {
               return HasPlaceFor(node, site, group);
             });
    }
    // Only a store rounds a 16-bit float. Copies of one would differ from what was kept of it, such
    // as its largest element.
    const ElementType type = node.output().element_type();
    if (regions.size() > 1 && !IsFreeMovement(ClassOf(node)) && IsFloat(type) && BytesOf(type) < 4)
      return false;
    if (IsFree(node) || (ClassOf(node) == Class::kPad && has_one_access)) return true;
    if (ClassOf(node) == Class::kConcat && node.input_count() > kMostConcatPieces) return false;
    return costs_.FavorsFusing(node, regions);
  }

  Outcome Place(Node node) {
    std::map<size_t, Demand> demands = DemandsOn(node);
    if (!Fits(node, demands)) {
      groups_.push_back({.root = node});
      Join(node, groups_.size() - 1, {Sites::OfResult(node)});
      return Ok();
    }
    for (auto& [group, demand] : demands) {
      Node copy = node;
      if (group != demands.rbegin()->first) {
        const Value value = rewriter_.Clone(node, node.inputs());
        for (const Use& use : demand.uses) SMELT_TRY(rewriter_.ReplaceUse(use, value));
        copy = value.producer();
      }
      if (copy) Join(copy, group, std::move(demand.sites));
    }
    return Ok();
  }

  Rewriter& rewriter_;
  std::vector<Node> nodes_;
  GroupingOptions options_;
  Sites sites_;
  CostModel costs_;
  std::vector<Group> groups_;
  std::unordered_map<Node, Member> members_;
  std::unordered_map<Value, Descent> descents_;
};

}  // namespace

Outcome GroupIntoRegions(Graph graph, Rewriter& rewriter, const GroupingOptions& options) {
  return Grouping(graph, rewriter, options).Fuse();
}

}  // namespace smelt::fusion
