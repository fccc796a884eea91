// Decides how far each layer is narrowed, and does it.
//
// A pass lists the ways to narrow each layer. The plan compiles the model once with a switch for
// each way, measures the error that each layer adds to the outputs, and keeps the worst ones wider:
// as many as the tolerance needs, or as the pass allows.
#ifndef PLUGINS_QUANTIZE_NARROW_PLAN_H_
#define PLUGINS_QUANTIZE_NARROW_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "smelt/plugin/pass.h"

namespace smelt::quantize {

class Meter;

// The option that every pass with a plan declares.
Option MeasureOption();

class Plan {
 public:
  // Changes are known by number. Several layers may need the same one.
  using Changes = std::vector<size_t>;

  struct Form {
    std::string_view format;
    Changes changes;
  };

  Plan(Graph graph, Rewriter& rewriter) : graph_(graph), rewriter_(rewriter) {}

  // Whether values of this graph can be observed: it is no body.
  bool can_run() const { return !graph_.owner(); }

  // `build` may be called twice, and reads the node's inputs as they are then.
  size_t Replace(Node node, std::function<Values()> build);
  // Gives all of a value's readers what `build` makes of it.
  size_t Wrap(Value value, std::function<Value()> build);

  // With its forms, the narrowest first. It can always stay as it is.
  void AddLayer(Node node, int64_t weights, std::vector<Form> forms);
  bool has_layers() const { return !layers_.empty(); }

  // Without a tolerance, `wider_share` of the weights may take their second form.
  Outcome Carry(double wider_share = 0);

 private:
  struct Change {
    Values old_values;
    bool wraps;
    std::function<Values()> build;
  };

  struct Entry {
    Node node;
    int64_t weights;
    std::vector<Form> forms;
    double error = 0;  // In its first form.
  };

  // For each layer, the number of its form; one past the last where it stays as it is.
  using Choice = std::vector<size_t>;

  bool IsWorthMeasuring() const;
  std::vector<size_t> InOrder() const;
  Choice Widest() const;
  std::vector<bool> Needed(const Choice& choice) const;
  Outcome Measure(double wider_share, Choice& choice);
  Choice WithinShare(double wider_share) const;
  Outcome MeetTolerance(Meter& meter, Choice& choice, double& error) const;
  // Refuses a choice that leaves nothing narrowed, or nothing of use.
  Outcome Report(const Choice& choice, double error) const;
  Outcome Apply(const Choice& choice);
  Outcome Make(const Change& change);

  Graph graph_;
  Rewriter& rewriter_;
  std::vector<Change> changes_;
  std::vector<Entry> layers_;
};

}  // namespace smelt::quantize

#endif  // PLUGINS_QUANTIZE_NARROW_PLAN_H_
