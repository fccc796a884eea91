// The layers whose constant weights can absorb a scale and a shift of each output channel: Conv,
// ConvTranspose, Gemm, BatchNormalization, and MatMul with or without the Add of its bias.
#ifndef PLUGINS_SIMPLIFY_LINEAR_LAYER_H_
#define PLUGINS_SIMPLIFY_LINEAR_LAYER_H_

#include <cstdint>
#include <optional>

#include "smelt/plugin/rewriter.h"

namespace smelt::simplify {

class LinearLayer {
 public:
  // The layer that computes `output`.
  static std::optional<LinearLayer> Producing(Value output);

  Value output() const { return output_; }
  int64_t channel_axis() const { return channel_axis_; }
  int64_t channels() const { return channels_; }
  // A MatMul with no Add takes a shift only by getting one.
  bool has_place_for_bias() const { return !node_.Is("MatMul") || bias_; }

  // Whether broadcasting `constant` against the output gives each channel one number, and leaves
  // the output's shape as it is.
  bool IsPerChannel(Value constant) const;
  // Such a constant as a vector with one element for each channel.
  Value ToVector(Value constant, Rewriter& graph) const;

  // Ask before building anything: built nodes count as readers.
  Outcome CheckFoldable(bool scales, const Rewriter& graph) const;
  // Builds, in `result`, the layer that gives output * scale + shift. Each of the two is a constant
  // vector, or null.
  Outcome Fold(Value scale, Value shift, Rewriter& graph, Value& result) const;

 private:
  Value ScaledWeight(Value scale, Rewriter& graph) const;

  Node node_;
  Value output_;
  Value bias_;
  int64_t channel_axis_ = 1;
  int64_t channels_ = 0;
};

// Whether a BatchNormalization uses its stored statistics, one for each channel.
bool IsInferenceBatchNorm(Node node);

}  // namespace smelt::simplify

#endif  // PLUGINS_SIMPLIFY_LINEAR_LAYER_H_
