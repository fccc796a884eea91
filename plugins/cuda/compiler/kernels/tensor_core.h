// One instruction's product: 16 rows by 8 columns, over a short depth, summed in f32.
//
// The warp is 8 groups of 4 members. A thread gives some of the depth, for rows `group` and
// `group + 8` on the left and for column `group` on the right. Which depths those are does not
// matter, as long as its member has the same on both sides, and no other member has them. It gets
//
//   sums[half][i]   of row group + 8 * half, and column 2 * member + i
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "smelt/kit/ir/arithmetic.h"
#include "smelt/plugin/element_type.h"

namespace smelt::cuda {

// All its vectors have one lane for each thread.
class TensorCore {
 public:
  using Elements = std::span<const ir::Expr>;
  using Sums = std::array<std::array<ir::Expr, 2>, 2>;

  static constexpr int kRows = 16;
  static constexpr int kColumns = 8;
  static constexpr int kFirstArchitecture = 80;

  // f32 operands would be rounded to TF32.
  static std::optional<TensorCore> For(ElementType operands, bool may_round);

  int depth() const { return 8 * in_register_; }

  // The members together give a multiple of depth().
  Sums Multiply(Elements upper, Elements lower, Elements right, Sums sums) const;

 private:
  TensorCore(std::string name, int in_register)
      : name_(std::move(name)), in_register_(in_register) {}

  std::string name_;
  int in_register_;
};

// Lane `number` of each thread.
ir::Expr LaneOfThreads(ir::Expr vector, int number);

}  // namespace smelt::cuda
