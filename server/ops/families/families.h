// The built-in operators, a family to a file.
#ifndef SERVER_OPS_FAMILIES_FAMILIES_H_
#define SERVER_OPS_FAMILIES_FAMILIES_H_

#include "server/ops/language/operator.h"

namespace smelt::server::ops {

Family ActivationFamily();
Family ControlFlowFamily();
Family ConvolutionFamily();
Family ElementwiseFamily();
Family IndexingFamily();
Family MatMulFamily();
Family MovementFamily();
Family NormalizationFamily();
Family PoolingFamily();
Family RandomFamily();
Family ReductionFamily();
Family SequenceFamily();
Family ShapeFamily();

inline constexpr Family (*kFamilies[])() = {
    ActivationFamily, ControlFlowFamily, ConvolutionFamily,   ElementwiseFamily, IndexingFamily,
    MatMulFamily,     MovementFamily,    NormalizationFamily, PoolingFamily,     RandomFamily,
    ReductionFamily,  SequenceFamily,    ShapeFamily,
};

}  // namespace smelt::server::ops

#endif  // SERVER_OPS_FAMILIES_FAMILIES_H_
