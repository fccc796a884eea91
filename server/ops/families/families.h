// The built-in operators, a family to a file.
#ifndef SERVER_OPS_FAMILIES_FAMILIES_H_
#define SERVER_OPS_FAMILIES_FAMILIES_H_

#include "server/ops/language/operator.h"

namespace smelt::server::ops {

// The row of an operator that computes 16-bit floats in float32.
inline Operator Widened(std::string_view name, OpClass op_class, Exprs (*expand)(Call&),
                        void (*infer)(Call&) = nullptr) {
  return {.name = name, .op_class = op_class, .expand = expand, .infer = infer, .widen = true};
}

Family ActivationFamily();
Family AttentionFamily();
Family ControlFlowFamily();
Family ConvolutionFamily();
Family ElementwiseFamily();
Family FusedFamily();
Family IndexingFamily();
Family MatMulFamily();
Family MovementFamily();
Family NormalizationFamily();
Family PoolingFamily();
Family QuantizationFamily();
Family RandomFamily();
Family RecurrentFamily();
Family ReductionFamily();
Family ResamplingFamily();
Family SelectionFamily();
Family SequenceFamily();
Family ShapeFamily();
Family SignalFamily();

inline constexpr Family (*kFamilies[])() = {
    ActivationFamily, AttentionFamily,    ControlFlowFamily, ConvolutionFamily, ElementwiseFamily,
    FusedFamily,      IndexingFamily,     MatMulFamily,      MovementFamily,    NormalizationFamily,
    PoolingFamily,    QuantizationFamily, RandomFamily,      RecurrentFamily,   ReductionFamily,
    ResamplingFamily, SelectionFamily,    SequenceFamily,    ShapeFamily,       SignalFamily,
};

}  // namespace smelt::server::ops

#endif  // SERVER_OPS_FAMILIES_FAMILIES_H_
