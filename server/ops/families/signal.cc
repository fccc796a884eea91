// Spectra.
#include "server/ops/families/families.h"
#include "server/ops/families/fourier.h"

namespace smelt::server::ops {
namespace {

Exprs ExpandDft(Call& c) {
  const Expr x = c[0];
  const bool inverse = c.Flag("inverse"), onesided = c.Flag("onesided");
  const Dims chosen = c.Has(2) ? ReadAxes(c[2], x.rank()) : Dims{x.Axis(-2)};
  Check(chosen.size() == 1, "it takes one axis");
  c.RequireLessEqual(chosen[0], x.rank() - 2, "the axis");
  const Dims sides = AroundAxis(c, Part(x.shape(), 0, x.rank() - 1), chosen[0]);
  const Dim length = c.Name({c.Has(1)              ? c[1].ReadDim()
                             : inverse && onesided ? 2 * sides[1] - 2
                                                   : sides[1]})[0];
  Dim longest = 0;
  for (const Dim size : x.shape()) longest = Max(longest, inverse && onesided ? 2 * size : size);
  const Expr y = Fourier(c, MoveAxis(Reshape(x, Join(sides, {x.dim(-1)})), 1, 2), length, inverse,
                         onesided, c.Has(1) ? length : longest);
  const Shape shape = With(Assign(x.shape(), chosen, {y.dim(2)}), -1, y.dim(3));
  return Reshape(MoveAxis(y, 2, 1), chosen[0].is_constant() ? shape : c.Name(shape));
}

Exprs ExpandStft(Call& c) {
  const Expr signal = c[0].rank() == 2 ? Unsqueeze(c[0], 2) : c[0].OfRank(3);
  const Dim step = c[1].ReadDim(), length = c.Has(2)   ? c[2].dim(0)
                                            : c.Has(3) ? c[3].ReadDim()
                                                       : signal.dim(1);
  c.RequireLessEqual(1, step, "the step");
  c.RequireLessEqual(length, signal.dim(1), "the frame");
  const Expr starts = c.Iota(FloorDiv(signal.dim(1) - length, Max(step, 1)) + 1) * step;
  const Expr frames = Gather(signal, Along(starts, 0, 2) + c.Iota(length), 1);
  return Fourier(c, c.Has(2) ? frames * Along(c[2], 0, 2) : frames, length, false,
                 c.Flag("onesided", true), length);
}

// Triangles whose corners are evenly spaced in mels, and rounded down to bins.
Exprs ExpandMelWeightMatrix(Call& c) {
  const Dim mels = c[0].ReadDim(), length = c[1].ReadDim();
  auto pitch = [&](size_t input) { return Log(1 + Cast(c[input], kFloat64) / 700); };
  const ElementType result = c.Element("output_datatype", kFloat32);
  const ElementType element = result == kFloat64 ? kFloat64 : kFloat32;
  const auto corners = [&](int first) {
    const Expr step = (pitch(4) - pitch(3)) / (mels + 2);
    const Expr hertz = (Exp((c.Iota(mels, kFloat64) + first) * step + pitch(3)) - 1) * 700;
    return Cast(Floor(hertz * (length + 1) / Cast(c[2], kFloat64)), element);
  };
  const Expr left = corners(0), top = corners(1), right = corners(2);
  const Expr bin = Along(c.Iota(FloorDiv(length, 2) + 1, element), 0, 2);
  const Expr slope =
      Where(bin < top, (bin - left) * (1 / (top - left)), (right - bin) * (1 / (right - top)));
  return Cast(Where(Equal(bin, top), 1, Max(slope, 0)), result);
}

}  // namespace

Family SignalFamily() {
  return {
      {"BlackmanWindow<output_datatype periodic>", kBroadcast},
      Widened("DFT<inverse onesided>(x length axis)", kContraction, ExpandDft),
      {"HammingWindow<output_datatype periodic>", kBroadcast},
      {"HannWindow<output_datatype periodic>", kBroadcast},
      {"MelWeightMatrix<output_datatype>(mels length rate lowest highest)", kBroadcast,
       ExpandMelWeightMatrix},
      Widened("STFT<onesided>(x step window length)", kContraction, ExpandStft),
  };
}

}  // namespace smelt::server::ops
