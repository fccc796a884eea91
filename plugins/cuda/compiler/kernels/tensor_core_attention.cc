// Attention on tensor cores. A warp has 16 queries, and goes over the keys in blocks:
//
//   scores = queries * keys  =>  mask  =>  weights = exp(scores - peak so far)
//   sums = sums * exp(old peak - peak) + weights * values
//
// The scores come out where the second product wants them, so nothing leaves the registers. A
// thread reads runs of 8 neighbours: of the depth for queries and keys, and of the columns for
// values,
//
//   column 8 * g + tile   is   column g of product `tile`.
//
// If more follows the Softmax than a guard against NaN, a first pass finds the peaks and the
// totals, so that those operators see its real values.

#include <limits>
#include <vector>

#include "plugins/cuda/compiler/kernels/templates.h"
#include "plugins/cuda/compiler/kernels/tensor_core.h"
#include "plugins/cuda/compiler/source/source.h"
#include "smelt/kit/math/transcendental.h"
#include "smelt/kit/products/matmul.h"

namespace smelt::cuda {
namespace {

using namespace kit;  // NOLINT(google-build-using-namespace)
using ir::Expr;
using ir::Scalar;
using Exprs = std::vector<Expr>;
// For each half of the rows.
template <typename T>
using ByHalf = std::array<T, 2>;

constexpr int kRun = kLanesOfRuns / kWarpThreads;
constexpr int kMembers = 4;
constexpr int kColumnsOfRuns = TensorCore::kColumns * kRun;
// The queries and the sums have to fit the registers.
constexpr int64_t kWidestHead = 128;
constexpr int kKeysInBlock = 16;

Expr OverMembers(Expr x, Expr (*combine)(Expr, Expr)) {
  for (int distance = 1; distance < kMembers; distance *= 2) {
    std::vector<int> picks(kWarpThreads);
    for (int thread = 0; thread < kWarpThreads; ++thread) picks[thread] = thread ^ distance;
    x = combine(x, Shuffle(x, x, picks));
  }
  return x;
}

class Writer {
 public:
  Writer(const Region& region, const Attention& attention, TensorCore scoring, TensorCore mixing)
      : elements_(kernel_, region),
        attention_(attention),
        scores_(region, attention.scores, false),
        mix_(region, attention.mix, false),
        scoring_(std::move(scoring)),
        mixing_(std::move(mixing)),
        depth_(*scores_.depth.constant()),
        columns_(*mix_.columns.constant()),
        keys_in_block_(columns_ > kColumnsOfRuns ? mixing_.depth() : kKeysInBlock),
        stride_(ir::RoundUp(columns_, kColumnsOfRuns) + 1),
        results_(kernel_.Scratch(Scalar::kF32, TensorCore::kRows * stride_)) {}

  Step Write() {
    kernel_.ForEachTask({mix_.matrices, CeilDiv(mix_.rows, TensorCore::kRows)},
                        [&](const Indices& task) {
                          head_ = task[0];
                          first_row_ = kernel_.indices().Emit(task[1] * TensorCore::kRows);
                          InLanes(kWarpThreads, [&] { Attend(); });
                          FinishRows();
                        });
    Step step{.kind = "tensor_attention", .flops = scores_.flops() + mix_.flops()};
    step.launches.push_back(kernel_.Finish().value());
    return step;
  }

 private:
  // The peak starts finite, so that minus infinity gives no NaN yet. The total is the thread's own.
  struct Norm {
    ir::Variable peak;
    ir::Variable total;
  };

  void InLanes(int lanes, const std::function<void()>& body) {
    kernel_.UnrolledVectorLoop(lanes, lanes, [&](const Index&) { body(); });
  }

  Expr Number(double value) { return kernel_.code().Float(value, {Scalar::kF32, kWarpThreads}); }
  Expr Lane() { return kernel_.code().LaneIds({Scalar::kI64, kernel_.lanes()}); }
  Expr Thread() { return kernel_.lanes() == kWarpThreads ? Lane() : Lane() >> 3; }
  Expr Group() { return Thread() >> 2; }
  Expr Member() { return Thread() & (kMembers - 1); }

  // What lies past the end repeats the last.
  Index Within(Expr position, Dim extent) {
    return kernel_.indices().Below(Min(position, kernel_.Emit(extent) - 1), kernel_.Size(extent));
  }
  Index Row(int half) { return Within(Group() + (first_row_ + 8 * half), mix_.rows); }
  // Of the thread's scores in a block.
  Expr Key(Expr first, int number) {
    return Member() * 2 + (first + (number / 2 * 8 + number % 2));
  }

  // A run that starts at `base + kRun * place()` of an axis, with zeros past its end.
  Exprs Run(int64_t extent, int64_t base, Expr (Writer::*place)(),
            const std::function<Expr(const Index&)>& element) {
    Exprs run;
    InLanes(kLanesOfRuns, [&] {
      const Expr start = (this->*place)() * kRun + base;
      const Expr offset = Lane() & (kRun - 1);
      const bool fits = base + (place == &Writer::Member ? kMembers : 8) * kRun <= extent;
      const Expr position = fits                 ? start + offset
                            : extent % kRun == 0 ? Min(start, extent - kRun) + offset
                                                 : Min(start + offset, extent - 1);
      Expr all = Splat(element(kernel_.indices().Below(position, extent)), kLanesOfRuns);
      if (!fits) all = Select(start + offset < extent, all, Like(all, 0));
      for (int i = 0; i < kRun; ++i) run.push_back(LaneOfThreads(all, i));
    });
    return run;
  }

  int64_t runs_in_depth() const { return ir::CeilDiv(depth_, kMembers * kRun); }
  Exprs RunOfDepth(int64_t number, const std::function<Expr(const Index&)>& element) {
    return Run(depth_, number * kMembers * kRun, &Writer::Member, element);
  }

  TensorCore::Sums Score(Expr first_key) {
    const Expr zero = Number(0);
    TensorCore::Sums sums = {{{zero, zero}, {zero, zero}}};
    for (int64_t run = 0; run < runs_in_depth(); ++run) {
      const Exprs keys = RunOfDepth(run, [&](const Index& step) {
        return scores_.Right(elements_, head_, step, Within(Group() + first_key, mix_.depth));
      });
      sums = scoring_.Multiply(queries_[0][run], queries_[1][run], keys, sums);
    }
    return sums;
  }

  void ForEachBlock(const std::function<void(Expr first)>& body) {
    kernel_.code().For(kernel_.code().Int(0), kernel_.Emit(mix_.depth), keys_in_block_,
                       ir::CeilDiv(TypicalCount(mix_.depth), keys_in_block_), body);
  }

  // `of_score` runs with the product supplied. A key that does not exist gives `otherwise`.
  ByHalf<Exprs> ForEachScore(Expr first, double otherwise,
                             const std::function<Expr(int half, const Index& key)>& of_score) {
    ByHalf<Exprs> results;
    for (int tile = 0; tile < keys_in_block_ / TensorCore::kColumns; ++tile) {
      const TensorCore::Sums sums = Score(first + tile * TensorCore::kColumns);
      for (int i = 0; i < 4; ++i) {
        const Expr key = Key(first, 2 * tile + i % 2);
        elements_.Supply(scores_.product,
                         [score = sums[i / 2][i % 2]](const Point&) { return score; });
        Expr result = Splat(of_score(i / 2, Within(key, mix_.depth)), kWarpThreads);
        if (!IsMultiple(mix_.depth, keys_in_block_))
          result = Select(key < kernel_.Emit(mix_.depth), result, Number(otherwise));
        results[i / 2].push_back(result);
      }
    }
    return results;
  }

  // Gives a block's weights against the new peaks, and by how much the earlier ones shrink.
  ByHalf<Exprs> RunningWeights(Expr first, const ByHalf<Norm>& norms, ByHalf<Expr>& shrinking) {
    const Value x = attention_.softmax.input(0);
    const auto masked = [&](int half, const Index& key) {
      const Indices position = mix_.Position(kernel_, head_, Row(half), key);
      return elements_.At(
          x, {elements_.Reshaped(position, attention_.mix.input(0).shape(), x.shape())});
    };
    ByHalf<Exprs> scores = ForEachScore(first, -std::numeric_limits<double>::infinity(), masked);
    for (const int half : {0, 1}) {
      const Expr before = norms[half].peak.Get();
      Expr peak = before;
      for (const Expr score : scores[half]) peak = Max(score, peak);
      peak = OverMembers(peak, [](Expr a, Expr b) { return Max(a, b); });
      shrinking[half] = ExpOfNonPositive(before - peak);
      Expr total = norms[half].total.Get() * shrinking[half];
      for (Expr& score : scores[half]) total = total + (score = ExpOfNonPositive(score - peak));
      norms[half].peak.Set(peak);
      norms[half].total.Set(total);
    }
    return scores;
  }

  static Expr Total(const Norm& norm) {
    return OverMembers(norm.total.Get(), [](Expr a, Expr b) { return a + b; });
  }

  void Mix(Expr first, const ByHalf<Exprs>& weights, const ByHalf<Expr>& shrinking) {
    for (int64_t base = 0; base < columns_; base += kColumnsOfRuns) {
      std::vector<Exprs> by_tile(kRun);
      for (int number = 0; number < std::ssize(weights[0]); ++number) {
        const Exprs run = Run(columns_, base, &Writer::Group, [&](const Index& column) {
          return mix_.Right(elements_, head_, Within(Key(first, number), mix_.depth), column);
        });
        for (int tile = 0; tile < kRun; ++tile) by_tile[tile].push_back(run[tile]);
      }
      for (int tile = 0; tile < kRun; ++tile) {
        const ir::Variable* own = &sums_[4 * (base / TensorCore::kColumns + tile)];
        TensorCore::Sums sums;
        for (int i = 0; i < 4; ++i) {
          const Expr factor = shrinking[i / 2];
          sums[i / 2][i % 2] = factor.present() ? own[i].Get() * factor : own[i].Get();
        }
        sums = mixing_.Multiply(weights[0], weights[1], by_tile[tile], sums);
        for (int i = 0; i < 4; ++i) own[i].Set(sums[i / 2][i % 2]);
      }
    }
  }

  void InOnePass(const ByHalf<Norm>& norms) {
    ForEachBlock([&](Expr first) {
      ByHalf<Expr> shrinking;
      const ByHalf<Exprs> weights = RunningWeights(first, norms, shrinking);
      Mix(first, weights, shrinking);
    });
    const bool guards = attention_.weighting() == Attention::Weighting::kNanToZero;
    for (const int half : {0, 1}) {
      const Expr total = Total(norms[half]);
      const Expr has_weights = guards ? total > 0 : kernel_.Emit(mix_.depth) > 0;
      for (size_t i = 0; i < sums_.size(); ++i) {
        if (std::cmp_equal(i % 4 / 2, half))
          sums_[i].Set(Select(has_weights, sums_[i].Get() * (1.0 / total), Number(0)));
      }
    }
  }

  void InTwoPasses(const ByHalf<Norm>& norms) {
    ByHalf<Expr> unused;
    ForEachBlock([&](Expr first) { RunningWeights(first, norms, unused); });
    const ByHalf<Expr> peaks = {norms[0].peak.Get(), norms[1].peak.Get()};
    const ByHalf<Expr> scales = {1.0 / Total(norms[0]), 1.0 / Total(norms[1])};
    const auto weight = [&](int half, const Index& key) {
      elements_.Supply(attention_.softmax.output(), [this, peak = peaks[half],
                                                     scale = scales[half]](const Point& point) {
        return ExpOfNonPositive(elements_.At(attention_.softmax.input(0), point) - peak) * scale;
      });
      return mix_.Left(elements_, head_, Row(half), key);
    };
    ForEachBlock([&](Expr first) { Mix(first, ForEachScore(first, 0, weight), {}); });
  }

  // Leaves the rows in scratch memory, from where whole vectors can be stored.
  void Attend() {
    for (const int half : {0, 1}) {
      const auto query = [&](const Index& step) {
        return scores_.Left(elements_, head_, Row(half), step);
      };
      for (int64_t run = 0; run < runs_in_depth(); ++run)
        queries_[half].push_back(RunOfDepth(run, query));
    }
    for (int64_t i = 0; i < 4 * (stride_ - 1) / TensorCore::kColumns; ++i)
      sums_.emplace_back(Number(0));
    const auto start = [&] {
      return Norm{ir::Variable(Number(std::numeric_limits<float>::lowest())),
                  ir::Variable(Number(0))};
    };
    const ByHalf<Norm> norms = {start(), start()};
    attention_.weighting() == Attention::Weighting::kOther ? InTwoPasses(norms) : InOnePass(norms);

    kernel_.code().Synchronize();
    for (int64_t i = 0; i < std::ssize(sums_); ++i) {
      const int64_t tile = i / 4;
      const Expr row = Group() + 8 * (i % 4 / 2);
      const Expr column =
          (Member() * 2 + i % 2) * kRun + (tile / kRun * kColumnsOfRuns + tile % kRun);
      kernel_.code().Scatter(sums_[i].Get(), results_.address,
                             (row * stride_ + column) * BytesOf(Scalar::kF32), {});
    }
    kernel_.code().Synchronize();
  }

  void FinishRows() {
    IndexSpace& indices = kernel_.indices();
    const Layout layout = RowMajor(elements_.region().result().rank());
    kernel_.code().For(
        Min(kernel_.Emit(mix_.rows) - first_row_, TensorCore::kRows), [&](Expr local) {
          const Index row = indices.Below(first_row_ + local, kernel_.Size(mix_.rows));
          kernel_.VectorLoop(
              columns_, kernel_.LanesFor(Scalar::kF32, columns_), [&](const Index& column) {
                elements_.Finish(mix_.product, mix_.Position(kernel_, head_, row, column),
                                 kernel_.Load(results_.At(local * stride_), column), layout);
              });
        });
  }

  Kernel kernel_{kWarp};
  Elements elements_;
  Attention attention_;
  MatMulOperands scores_;
  MatMulOperands mix_;
  TensorCore scoring_;
  TensorCore mixing_;
  int64_t depth_;
  int64_t columns_;
  int keys_in_block_;  // Fewer where registers are short.
  int64_t stride_;     // Odd, so that a column touches each bank of shared memory once.
  Memory results_;

  // Of the task.
  Index head_;
  Expr first_row_;
  ByHalf<std::vector<Exprs>> queries_;
  std::vector<ir::Variable> sums_;  // Four for each product.
};

bool IsHeadSize(Dim size) { return size.constant() > 0 && size.constant() <= kWidestHead; }

}  // namespace

std::optional<Step> TensorCoreAttentionStep(const Region& region, const Attention& attention,
                                            const Machine& machine) {
  const auto core_for = [&](Node product) {
    return TensorCore::For(product.output().element_type(), machine.may_round);
  };
  const std::optional<TensorCore> scoring = core_for(attention.scores);
  // Queries in f32 leave registers only for TF32's short blocks, and it holds 16-bit values
  // exactly.
  const bool has_wide_queries = attention.scores.output().element_type() == ElementType::kF32;
  const std::optional<TensorCore> mixing = has_wide_queries ? scoring : core_for(attention.mix);
  if (machine.architecture < TensorCore::kFirstArchitecture || !scoring || !mixing ||
      ComputedScalar(attention.softmax.output()) != Scalar::kF32 ||
      !IsHeadSize(attention.scores.input(0).dim(-1)) ||
      !IsHeadSize(attention.mix.output().dim(-1))) {
    return std::nullopt;
  }
  return Writer(region, attention, *scoring, *mixing).Write();
}

}  // namespace smelt::cuda
