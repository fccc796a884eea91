#include "smelt/kit/math/transcendental.h"

#include <algorithm>
#include <numbers>

#include "sdk/kit/math/polynomial.h"
#include "smelt/kit/ir/arithmetic.h"

namespace smelt::kit {
namespace {

using ir::Expr;
using ir::Scalar;

// ln 2 in two parts; the first is short, so that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

// Adding this to a float rounds it to an integer, and leaves that integer in its lowest bits with
// the bias of a float's exponent.
constexpr double kRounder = 0x1.8p23 + 127;

bool IsDouble(Expr x) { return x.scalar() == Scalar::kF64; }

Expr PowerOfTwo(Expr biased_exponent) { return Bitcast(biased_exponent << 23, Scalar::kF32); }

// e^x = fraction * 2^n, where `rounded` is n + kRounder.
struct SplitExp {
  Expr fraction;
  Expr rounded;
  Expr rest;  // The logarithm of the fraction.
};

SplitExp Split(Expr x) {
  const Expr rounded = MulAdd(x, Like(x, std::numbers::log2e), Like(x, kRounder));
  const Expr n = rounded - kRounder;
  const Expr r = MulAdd(n, Like(x, -kLn2Low), MulAdd(n, Like(x, -kLn2High), x));
  return {Polynomial(r, {0.00829031412, 0.0418979302, 0.166676357, 0.499991506, 0.999999702, 1}),
          rounded, r};
}

// e^x - 1 in f64, for x in [0, 700].
Expr DoubleExpm1(Expr x) {
  constexpr double kDoubleRounder = 0x1.8p52 + 1023;
  constexpr double kHigh = 0x1.62e42feep-1, kLow = 0x1.a39ef35793c76p-33;  // Of ln 2.
  const Expr rounded = MulAdd(x, Like(x, std::numbers::log2e), Like(x, kDoubleRounder));
  const Expr n = rounded - kDoubleRounder;
  const Expr r = MulAdd(n, Like(x, -kLow), MulAdd(n, Like(x, -kHigh), x));
  const Expr tail =
      Polynomial(r, {1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880,
                     1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5});
  const Expr scale = Bitcast(Bitcast(rounded, Scalar::kI64) << 52, Scalar::kF64);
  return MulAdd(scale, MulAdd(r * r, tail, r), scale - 1.0);
}

// For x in [-126, 127].
Expr Exp2(Expr x) {
  const Expr rounded = x + kRounder;
  const Expr r = x - (rounded - kRounder);
  return Polynomial(r, {0.00132647261, 0.00967151299, 0.0555073358, 0.240222424, 0.693147004, 1}) *
         PowerOfTwo(Bitcast(rounded, Scalar::kI32));
}

// 1 + e^(x * scale). At the upper bound the power of two has the bits of infinity.
Expr OnePlusExp(Expr x, double scale) {
  if (IsDouble(x)) return Exp(x * scale) + 1.0;
  return Exp2(Min(128.0, Max(-30.0, x * (scale * std::numbers::log2e)))) + 1.0;
}

// e^x / 2, for x that is not negative.
Expr HalfExp(Expr x) {
  const auto [fraction, rounded, rest] = Split(Min(89.5, x));
  return fraction * PowerOfTwo(Bitcast(rounded, Scalar::kI32) - 2) * 2.0;
}

// ln(1 + t), where `t` stands for x + sqrt(x^2 +- 1) - 1; its square overflows for a huge x.
Expr LogOfSum(Expr t, Expr x) {
  const Expr is_huge = x > 0x1p28;
  return Log1p(Select(is_huge, x, t)) + Select(is_huge, Like(x, std::numbers::ln2), Like(x, 0));
}

}  // namespace

Expr Exp(Expr x) {
  if (IsDouble(x)) return LibraryMath("exp", x);
  const auto [fraction, rounded, rest] = Split(Min(89.0, Max(-104.0, x)));
  // 2^n in two factors, because it may itself be too large or too small for a float.
  const Expr n = Bitcast(rounded, Scalar::kI32) - Bitcast(Like(x, kRounder), Scalar::kI32);
  const Expr half = n >> 1;
  return fraction * PowerOfTwo(half + 127) * PowerOfTwo(n - half + 127);
}

Expr ExpOfNonPositive(Expr x) {
  if (IsDouble(x)) return LibraryMath("exp", x);
  // At the bound n is -127, whose bits as an exponent make the factor zero.
  const auto [fraction, rounded, rest] = Split(Max(-88.0, x));
  return fraction * PowerOfTwo(Bitcast(rounded, Scalar::kI32));
}

Expr Log(Expr x) {
  if (IsDouble(x)) return LibraryMath("log", x);
  const Expr subnormal = x < 0x1p-126;
  const Expr bits = Bitcast(Select(subnormal, x * 0x1p23, x), Scalar::kI32);
  // x = (1 + f) * 2^e, with 1 + f between the square roots of 1/2 and 2.
  const Expr exponent = (bits - Bitcast(Like(x, std::numbers::sqrt2 / 2), Scalar::kI32)) >> 23;
  const Expr f = Bitcast(bits - (exponent << 23), Scalar::kF32) - 1.0;
  const Expr e = Cast(exponent, Scalar::kF32) - Select(subnormal, Like(x, 23), Like(x, 0));
  const Expr curve =
      Polynomial(f, {-0.0782337189, 0.130048305, -0.132087961, 0.141634703, -0.166111499,
                     0.200030163, -0.250015229, 0.333333075, -0.499999881});
  const Expr log = MulAdd(e, Like(x, kLn2High), MulAdd(f * f, curve, e * kLn2Low) + f);
  const Expr outside = Select(Equal(x, 0), Like(x, -kInfinity), Like(x, kNan));
  return Select(x > 0, Select(x < kInfinity, log, x), outside);
}

Expr Expm1(Expr x) {
  const auto [fraction, rounded, r] = Split(Min(89.0, Max(-20.0, x)));
  const Expr tail = Polynomial(r, {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5});
  const Expr half = PowerOfTwo(Bitcast(rounded, Scalar::kI32) - 1);
  return Select(Abs(x) < 0x1p-25, x, MulAdd(half, MulAdd(r * r, tail, r), half - 0.5) * 2.0);
}

// The second term makes up for rounding the sum.
Expr Log1p(Expr x) {
  const Expr sum = x + 1.0;
  const Expr is_plain = Both(sum > 0, sum < kInfinity);
  const Expr log = Log(sum) + Select(is_plain, (x - (sum - 1.0)) / sum, Like(x, 0));
  return Select(Equal(sum, 1), x, log);
}

Expr Sinh(Expr x) {
  const Expr a = Abs(x), half = HalfExp(a);
  const Expr tail = Polynomial(a * a, {1.0 / 362880, 1.0 / 5040, 1.0 / 120, 1.0 / 6});
  return WithSignOf(Select(a < 1.0, MulAdd(a * a * a, tail, a), half - 0.25 / half), x);
}

Expr Cosh(Expr x) {
  const Expr half = HalfExp(Abs(x));
  return half + 0.25 / half;
}

Expr Asinh(Expr x) {
  const Expr a = Abs(x);
  return WithSignOf(LogOfSum(a + a * a / (Unary(ir::Op::kSqrt, a * a + 1.0) + 1.0), a), x);
}

Expr Acosh(Expr x) {
  const Expr t = x - 1.0;
  return Select(x < 1.0, Like(x, kNan), LogOfSum(t + Unary(ir::Op::kSqrt, t * (t + 2.0)), x));
}

Expr Atanh(Expr x) {
  const Expr a = Abs(x);
  return WithSignOf(Select(a > 1.0, Like(x, kNan), Log1p(2.0 * a / (1.0 - a)) * 0.5), x);
}

// In f64, so that a power which is a float comes out exactly.
Expr Power(Expr x, Expr y) {
  const int lanes = std::max(x.lanes(), y.lanes());
  x = Splat(x, lanes);
  y = Splat(y, lanes);
  const auto wide = [](Expr narrow) { return Cast(narrow, Scalar::kF64); };
  const Expr a = Abs(x), bits = Bitcast(a, Scalar::kI32);
  const Expr exponent = (bits - Bitcast(Like(x, std::numbers::sqrt2 / 2), Scalar::kI32)) >> 23;
  const Expr m = wide(Bitcast(bits - (exponent << 23), Scalar::kF32));
  const Expr s = (m - 1.0) / (m + 1.0);
  const Expr atanh =
      s * Polynomial(s * s, {1.0 / 15, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 0.2, 1.0 / 3, 1});
  const Expr log2 = MulAdd(atanh, Like(s, 2 * std::numbers::log2e), wide(exponent));
  constexpr double kWideRounder = 0x1.8p52 + 1023;
  const Expr t = Min(200.0, Max(-200.0, wide(y) * log2)), rounded = t + kWideRounder;
  const Expr fraction = Polynomial(
      (t - (rounded - kWideRounder)) * std::numbers::ln2,
      {1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1});
  const Expr scale = Bitcast(Bitcast(rounded, Scalar::kI64) << 52, Scalar::kF64);
  Expr size = Cast(fraction * scale, Scalar::kF32);
  size = Select(Equal(a, 0), Like(x, 0), size);
  const auto is_whole = [](Expr z) { return Equal(Unary(ir::Op::kFloor, z), z); };
  const Expr power = Select(Both(is_whole(y), !is_whole(y * 0.5)), WithSignOf(size, x), size);
  const Expr is_ordinary =
      Both(Both(a >= 0x1p-126, a < kInfinity) | Both(Equal(a, 0), y > 0), Abs(y) < kInfinity);
  return UnlessRare(Select(Both(x < 0, !is_whole(y)), Like(x, kNan), power), !is_ordinary,
                    [&] { return LibraryMath("pow", x, y); });
}

// In f64 the product of a quotient below 2^28 and a float is exact.
Expr Fmod(Expr x, Expr y) {
  const Expr a = Cast(Abs(x), Scalar::kF64), b = Cast(Abs(y), Scalar::kF64);
  const Expr rest = Cast(a - Unary(ir::Op::kFloor, a / b) * b, Scalar::kF32);
  const Expr is_ordinary = Both(Abs(x) * 0x1p-27 < Abs(y), Abs(y) < kInfinity);
  return UnlessRare(WithSignOf(rest, x), !is_ordinary, [&] { return LibraryMath("fmod", x, y); });
}

Expr Tanh(Expr x) {
  if (IsDouble(x)) {
    const Expr grown = DoubleExpm1(Min(40.0, Abs(x) * 2.0));
    const Expr magnitude = grown / (grown + 2.0);
    return Select(x > 0, magnitude, Select(x < 0, -magnitude, x));
  }
  const Expr a = Abs(x);
  const Expr square = a * a;
  const Expr curve =
      Polynomial(square, {-0.00571704376, 0.0206505861, -0.0537434965, 0.133314908, -0.333332837});
  const Expr far = 1.0 - 2.0 / (Exp2(Min(10.0, a) * (2 * std::numbers::log2e)) + 1.0);
  return WithSignOf(Select(a >= 0.625, far, MulAdd(a * square, curve, a)), x);
}

Expr Erf(Expr x) {
  if (IsDouble(x)) return LibraryMath("erf", x);
  const Expr a = Abs(x);
  const Expr near = a * Polynomial(a * a, {-0.000566015602, 0.00492478954, -0.0267177075,
                                           0.112804115, -0.376123548, 1.12837911});
  const Expr log2_erfc = Polynomial(Min(4.0, a), {-0.00131790352, 0.0187432785, -0.120273121,
                                                  -0.955195129, -1.60436606, -0.00600816589});
  return WithSignOf(Select(a >= 1.0, 1.0 - Exp2(log2_erfc), near), x);
}

Expr Gelu(Expr x) {
  if (IsDouble(x)) return x * 0.5 * (Erf(x * (std::numbers::sqrt2 / 2)) + 1.0);
  constexpr double kEnd = 6.5;  // Beyond it the tail is under 5e-11.
  const Expr a = Min(kEnd, Abs(x));
  const Expr log2_tail = Polynomial(a, {2.95578102e-05, -0.000724421407, 0.00789813232,
                                        -0.0530946292, -0.459017068, -1.15112448, -1});
  const Expr tail = Select(a < kEnd, Exp2(log2_tail), Like(x, 0));
  return x * Select(x < 0, tail, 1.0 - tail);
}

Expr Sigmoid(Expr x) { return 1.0 / OnePlusExp(x, -1); }

// (1 + tanh(u)) / 2 = 1 / (1 + e^(-2u))
Expr TanhGelu(Expr x) {
  constexpr double kScale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / OnePlusExp(x * Polynomial(x * x, {0.044715, 1}), kScale);
}

}  // namespace smelt::kit
