// Tensor cores' fastest kernels want each row of a matrix, and each pixel, at a multiple of 16
// bytes. Zeros on both sides of the depth change no sum, and further columns are cut off again.
#pragma once

#include "smelt/plugin/rewriter.h"

namespace smelt::cuda {

// For a MatMul or a Conv with weights: gives the node that is now in its place, perhaps itself.
Node PadForTensorCores(Node product, Rewriter& graph);

}  // namespace smelt::cuda
