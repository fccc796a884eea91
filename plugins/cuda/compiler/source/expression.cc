#include "plugins/cuda/compiler/source/expression.h"

#include <bit>
#include <cmath>
#include <format>
#include <stdexcept>
#include <utility>

#include "plugins/cuda/module/calls.h"

namespace smelt::cuda {
namespace {

using ir::Instruction;
using ir::Op;
using ir::Scalar;

std::string Literal(const Instruction& constant) {
  const Scalar scalar = constant.type.scalar;
  if (!IsFloat(scalar)) {
    const bool is_large = !std::in_range<int32_t>(constant.bits);
    return is_large
               ? std::format("({}){:#x}ull", NameOf(scalar), static_cast<uint64_t>(constant.bits))
               : std::format("({}){}", NameOf(scalar), constant.bits);
  }
  const auto value = std::bit_cast<double>(constant.bits);
  const auto single = static_cast<float>(value);
  if (scalar == Scalar::kF32 && std::isfinite(single)) return std::format("({:#}f)", single);
  if (scalar == Scalar::kF32)
    return std::format("Bitcast<f32>({:#x}u)", std::bit_cast<uint32_t>(single));
  if (std::isfinite(value)) return std::format("({:#})", value);
  return std::format("Bitcast<f64>({:#x}ull)", std::bit_cast<uint64_t>(value));
}

// Signed overflow is undefined in C++, and in the IR it wraps.
std::string Wrapping(Scalar scalar, const std::string& a, const char* sign, const std::string& b) {
  if (IsFloat(scalar)) return std::format("{} {} {}", a, sign, b);
  return std::format("({})(({}){} {} {})", NameOf(scalar), BytesOf(scalar) == 8 ? "u64" : "u32", a,
                     sign, b);
}

// Only what the templates need: a thread keeps some of its lanes, or swaps with another thread, or
// all take the first.
std::string Shuffle(const Instruction& in) {
  const Instruction& source = *in.operands[0];
  const std::vector<int>& picks = in.picks;
  const auto follows = [&](auto rule) {
    for (int lane = 0; lane < std::ssize(picks); ++lane) {
      if (picks[lane] != rule(lane)) return false;
    }
    return true;
  };
  const std::string_view type = NameOf(in.type.scalar);
  if (picks == std::vector{0})
    return std::format("({})__shfl_sync(WARP, {}.at[0], 0)", type, Whole(source));
  if (source.type.lanes == kWarpThreads && follows([&](int lane) { return lane ^ picks[0]; })) {
    return std::format("({})__shfl_xor_sync(WARP, {}, {})", type, Lane(source), picks[0]);
  }
  if (const int step = source.type.lanes / in.type.lanes;
      picks[0] < step && follows([&](int lane) { return step * lane + picks[0]; })) {
    return std::format("{}.at[{} * i + {}]", Whole(source), step, picks[0]);
  }
  throw std::logic_error("a warp cannot shuffle in this way");
}

std::string Cast(Scalar from, Scalar to, const std::string& x) {
  if (from == Scalar::kF16) return std::format("({})FromHalf({})", NameOf(to), x);
  return to == Scalar::kF16 ? std::format("ToHalf({})", x) : std::format("({}){}", NameOf(to), x);
}

}  // namespace

int LanesInThread(ir::Type type) {
  if (type.lanes % kWarpThreads != 0) throw std::logic_error("a vector does not fill a warp");
  return type.lanes / kWarpThreads;
}

std::string TypeName(ir::Type type) {
  if (type.lanes == 1) return std::string(NameOf(type.scalar));
  return std::format("Lanes<{}, {}>", NameOf(type.scalar), LanesInThread(type));
}

bool IsWrittenInPlace(const Instruction& value) {
  return value.op == Op::kConstant || value.op == Op::kSplat;
}

std::string Lane(const Instruction& value) {
  if (value.op == Op::kConstant) return Literal(value);
  if (value.op == Op::kSplat) return Lane(*value.operands[0]);
  return std::format("v{}{}", value.id, value.type.lanes > 1 ? ".at[i]" : "");
}

std::string Whole(const Instruction& value) {
  if (value.type.lanes == 1) return Lane(value);
  if (!IsWrittenInPlace(value)) return std::format("v{}", value.id);
  return std::format("Splat<{}>({})", LanesInThread(value.type), Lane(value));
}

std::string Expression(const Instruction& in) {
  const auto operand = [&](size_t number) {
    return number < in.operands.size() ? Lane(*in.operands[number]) : "";
  };
  const std::string x = operand(0);
  const std::string y = operand(1);
  const std::string z = operand(2);
  const Scalar scalar = in.type.scalar;
  const std::string_view type = NameOf(scalar);
  const auto infix = [&](const char* sign) { return std::format("{} {} {}", x, sign, y); };
  const auto math = [&](const char* name) {
    return std::format("{}{}({})", name, scalar == Scalar::kF32 ? "f" : "",
                       z.empty() ? x : x + ", " + y + ", " + z);
  };
  switch (in.op) {
    case Op::kLaneIds:
      return std::format("THREAD * {} + i", LanesInThread(in.type));
    case Op::kShuffle:
      return Shuffle(in);
    case Op::kAny:
      return std::format("Any({})", Whole(*in.operands[0]));
    case Op::kAdd:
      return Wrapping(scalar, x, "+", y);
    case Op::kSub:
      return Wrapping(scalar, x, "-", y);
    case Op::kMul:
      return Wrapping(scalar, x, "*", y);
    case Op::kShiftLeft:
      return Wrapping(scalar, x, "<<", y);
    case Op::kNeg:
      return IsFloat(scalar) ? "-" + x : Wrapping(scalar, "0", "-", x);
    case Op::kDiv:
      return infix("/");
    case Op::kRem:
      return infix("%");
    case Op::kAnd:
      return infix("&");
    case Op::kOr:
      return infix("|");
    case Op::kXor:
      return infix("^");
    case Op::kShiftRight:
      return infix(">>");
    case Op::kEqual:
      return infix("==");
    case Op::kLess:
      return infix("<");
    case Op::kLessOrEqual:
      return infix("<=");
    case Op::kAdvance:
      return infix("+");
    case Op::kMin:
      return std::format("{0} < {1} ? {0} : {1}", x, y);
    case Op::kMax:
      return std::format("{0} > {1} ? {0} : {1}", x, y);
    case Op::kSelect:
      return std::format("{} ? {} : {}", x, y, z);
    case Op::kAbs:
      if (IsFloat(scalar)) return math("fabs");
      return IsSigned(scalar) ? std::format("{0} < 0 ? {1} : {0}", x, Wrapping(scalar, "0", "-", x))
                              : x;
    case Op::kMulAdd:
      return math("fma");
    case Op::kSqrt:
      return math("sqrt");
    case Op::kFloor:
      return math("floor");
    case Op::kCeil:
      return math("ceil");
    case Op::kRound:
      return math("rint");
    case Op::kMath:
      return std::format("{}({})", in.text, y.empty() ? x : x + ", " + y);
    case Op::kIntrinsic: {
      std::string arguments;
      for (const Instruction* each : in.operands)
        arguments += (arguments.empty() ? "" : ", ") + Whole(*each) + ".at[0]";
      return std::format("{}({})", in.text, arguments);
    }
    case Op::kCast:
      return Cast(in.operands[0]->type.scalar, scalar, x);
    case Op::kBitcast:
      return std::format("Bitcast<{}>({})", type, x);
    case Op::kLoad:
      return std::format("*({}*){}", type, x);
    case Op::kGather: {
      const std::string load = std::format("*({}*)({} + {})", type, x, y);
      return z.empty() ? load : std::format("{} ? {} : {}()", z, load, type);
    }
    default:
      throw std::logic_error("a GPU kernel cannot hold this instruction");
  }
}

}  // namespace smelt::cuda
