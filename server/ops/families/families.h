// The built-in operators, a family to a file.
#ifndef SERVER_OPS_FAMILIES_FAMILIES_H_
#define SERVER_OPS_FAMILIES_FAMILIES_H_

#include "server/ops/language/operator.h"

namespace smelt::server::ops {

// The row of an operator that computes 16-bit floats in float32.
inline Operator Widened(Signature signature, OpClass op_class, Exprs (*expand)(Call&),
                        void (*infer)(Call&) = nullptr) {
  return {.signature = signature,
          .op_class = op_class,
          .expand = expand,
          .infer = infer,
          .widen = true};
}

Family ActivationFamily();
Family AttentionFamily();
Family ClassicalFeatureFamily();
Family ClassicalLinearFamily();
Family ClassicalTreeFamily();
Family ControlFlowFamily();
Family ConvolutionFamily();
Family ElementwiseFamily();
Family FusedFamily();
Family IndexingFamily();
Family IntegerProductsFamily();
Family MatMulFamily();
Family MovementFamily();
Family NormalizationFamily();
Family OrtAttentionFamily();
Family PoolingFamily();
Family QuantizationFamily();
Family QuantizedWeightsFamily();
Family RandomFamily();
Family RecurrentFamily();
Family ReductionFamily();
Family ResamplingFamily();
Family ResizeFamily();
Family SelectionFamily();
Family SequenceFamily();
Family ShapeFamily();
Family SignalFamily();

inline constexpr Family (*kFamilies[])() = {
    ActivationFamily,      AttentionFamily,       ClassicalFeatureFamily,
    ClassicalLinearFamily, ClassicalTreeFamily,   ControlFlowFamily,
    ConvolutionFamily,     ElementwiseFamily,     FusedFamily,
    IndexingFamily,        IntegerProductsFamily, MatMulFamily,
    MovementFamily,        NormalizationFamily,   OrtAttentionFamily,
    PoolingFamily,         QuantizationFamily,    QuantizedWeightsFamily,
    RandomFamily,          RecurrentFamily,       ReductionFamily,
    ResamplingFamily,      ResizeFamily,          SelectionFamily,
    SequenceFamily,        ShapeFamily,           SignalFamily,
};

// Lowering gives new symbols to the sizes that depend on data. So no run would check what a pass
// had assumed of an old one.
inline bool MayAssumeOf(Call& c, Dim size) { return c.dims().may_assume() && !DependsOnData(size); }

}  // namespace smelt::server::ops

#endif  // SERVER_OPS_FAMILIES_FAMILIES_H_
