#include "smelt/kit/kernel/kernel.h"

#include <algorithm>
#include <climits>
#include <map>
#include <stdexcept>
#include <utility>

#include "smelt/module.h"

namespace smelt::kit {
namespace {

using ir::Expr;
using ir::Scalar;

enum Parameter { kClosure, kBegin, kEnd, kScratch };

constexpr int64_t kWordBytes = 8;
constexpr int64_t kBytesAhead = 1024;
constexpr int kMostLanes = 128;
constexpr int kMostWideLanes = 64;
constexpr int64_t kWidestVectorBytes = kMostLanes * kWordBytes;

bool IsZeroOrOne(Dim dim) { return dim.range().lowest == 0 && dim.range().highest == 1; }

// The host adds such a one up once, and its terms would tell a kernel nothing.
bool IsLongSum(Dim dim) {
  constexpr int kMostTerms = 8;
  for (int terms = 1; dim.kind() == Dim::Kind::kAdd; dim = dim.lhs()) {
    if (++terms > kMostTerms) return true;
  }
  return false;
}

}  // namespace

Scalar StoredBits(Scalar stored) {
  if (stored == Scalar::kBool) return Scalar::kU8;
  return stored == Scalar::kBF16 ? Scalar::kU16 : stored;
}

Expr ToStored(Expr value, Scalar stored) {
  return stored == Scalar::kBF16 ? kAsBF16.round(value) : Cast(value, StoredBits(stored));
}

Expr FromStored(Expr bits, Scalar stored) {
  return stored == Scalar::kBF16 ? kAsBF16.decode(bits) : Cast(bits, Widened(stored));
}

Kernel::Kernel(Vectors vectors)
    : vectors_(vectors),
      code_({}, {Scalar::kPointer, Scalar::kI64, Scalar::kI64, Scalar::kPointer}),
      indices_(code_),
      launch_{.scratch_bytes = SMELT_MODULE_ALIGNMENT} {}  // For Once(), and for the launcher.

int Kernel::LanesOf(Scalar scalar) const {
  return std::min<int>(vectors_.bytes / BytesOf(scalar), kMostLanes);
}

int Kernel::LanesToCopy(Scalar scalar, Dim extent) const {
  constexpr int kFewest = 4;
  int lanes = LanesOf(scalar);
  while (BytesOf(scalar) == 1 && lanes > kFewest && !IsMultiple(extent, lanes)) lanes /= 2;
  return lanes;
}

Expr Kernel::Word(Argument argument) {
  using enum Argument::Kind;
  const bool is_number = argument.kind == kSize || argument.kind == kShares ||
                         argument.kind == kCapacity || argument.kind == kRowsToRead;
  const Scalar scalar = is_number ? Scalar::kI64 : Scalar::kPointer;
  std::vector<Argument>& all = launch_.arguments;
  const int64_t slot = std::find_if(all.begin(), all.end(),
                                    [&](const Argument& other) {
                                      return other.kind == argument.kind &&
                                             other.value == argument.value &&
                                             other.size == argument.size &&
                                             other.packing.name == argument.packing.name;
                                    }) -
                       all.begin();
  if (slot == std::ssize(all)) all.push_back(std::move(argument));
  return code_.Argument(scalar, Advance(code_.Parameter(kClosure), slot * kWordBytes));
}

Memory Kernel::Tensor(Value value, const Packing& packing) {
  return {.address = Word({.kind = Argument::Kind::kTensor, .value = value, .packing = packing}),
          .scalar = packing.encoding != nullptr ? packing.encoding->bits : StoredScalar(value),
          .is_read_only = true};
}

Memory Kernel::Input(Value value, const Packing& packing) {
  must_stay_.insert(value);
  return Tensor(value, packing);
}

Memory Kernel::Output(Value value) { return {Input(value).address, StoredScalar(value)}; }

Index Kernel::Size(Dim dim) {
  switch (dim.kind()) {
    case Dim::Kind::kConstant:
      return *dim.constant();
    case Dim::Kind::kAdd:
      return IsLongSum(dim) || IsZeroOrOne(dim) ? OpaqueSize(dim)
                                                : Size(dim.lhs()) + Size(dim.rhs());
    case Dim::Kind::kMul:
      return Size(dim.lhs()) * Size(dim.rhs());
    default:
      return OpaqueSize(dim);
  }
}

Index Kernel::OpaqueSize(Dim dim) {
  Index size =
      indices_.Value(Word({.kind = Argument::Kind::kSize, .size = dim}), dim.range().lowest >= 0);
  if (IsZeroOrOne(dim)) zeros_or_ones_.insert(size);
  return size;
}

Index Kernel::Capacity(Value extension) {
  return indices_.Value(Word({Argument::Kind::kCapacity, extension}), true);
}

Indices Kernel::Sizes(const Shape& shape) {
  Indices sizes;
  for (Dim dim : shape) sizes.push_back(Size(dim));
  return sizes;
}

Memory Kernel::Scratch(Scalar scalar, Dim elements) {
  const Expr address = Advance(code_.Parameter(kScratch), Emit(launch_.scratch_bytes));
  launch_.scratch_bytes +=
      RoundUp(elements * BytesOf(scalar), SMELT_MODULE_ALIGNMENT) + kWidestVectorBytes;
  return {.address = address, .scalar = scalar, .has_slack = true};
}

void Kernel::Once(Expr key, const std::function<void()>& prepare) {
  const Expr note = code_.Parameter(kScratch);
  code_.If(!Equal(code_.Load(Scalar::kI64, note), key + 1), [&] {
    prepare();
    code_.Store(key + 1, note);
  });
}

void Kernel::ForEachTask(const Shape& grid, const std::function<void(const Indices&)>& body) {
  ForEachShare(grid, 1, [&](const Indices& task, Expr, Expr) { body(task); });
}

void Kernel::ForEachShare(const Shape& grid, int64_t most_shares,
                          const std::function<void(const Indices&, Expr, Expr)>& body) {
  launch_.tasks = Product(grid);
  launch_.most_shares = most_shares;
  const Expr shares = most_shares > 1 ? Word({Argument::Kind::kShares}) : code_.Int(1);
  code_.For(code_.Parameter(kBegin), code_.Parameter(kEnd), 1, TypicalCount(launch_.tasks),
            [&](Expr number) {
              const Expr share =
                  most_shares > 1 ? number / Max(Emit(launch_.tasks), 1) : code_.Int(0);
              const Index task =
                  indices_.Below(number - share * Emit(launch_.tasks), Size(launch_.tasks));
              body(indices_.Unflatten(task, Sizes(grid)), share, shares);
            });
}

void Kernel::Loop(Dim extent, const LoopBody& body) {
  code_.For(code_.Int(0), Emit(extent), 1, TypicalCount(extent),
            [&](Expr counter) { body(indices_.Below(counter, Size(extent))); });
}

void Kernel::Loops(const Shape& shape, const std::function<void(const Indices&)>& body) {
  if (shape.empty()) return body({});
  Loop(shape[0], [&](const Index& outer) {
    Loops(Slice(shape, 1, shape.size()),
          [&](const Indices& inner) { body(Joined({outer}, inner)); });
  });
}

void Kernel::Unrolled(const Shape& shape, const std::function<void(const Indices&)>& body) {
  constexpr int64_t kMostCopies = 25;
  const std::optional<int64_t> count = Product(shape).constant();
  if (!count || *count > kMostCopies) return Loops(shape, body);
  for (int64_t number = 0; number < *count; ++number)
    body(indices_.Unflatten(number, Sizes(shape)));
}

void Kernel::VectorLoop(Dim extent, int lanes, const LoopBody& body, std::optional<Span> span) {
  const Expr begin = span ? span->begin : code_.Int(0);
  const bool is_shortened = !span && extent == shortened_;
  Expr end = is_shortened ? shortened_end_ : Emit(extent);
  int64_t length = TypicalCount(extent);
  if (span) {
    end = IsMultiple(extent, span->size) ? begin + span->size : Min(begin + span->size, end);
    length = std::min(length, span->size);
  }
  const bool has_tail = is_shortened || !IsMultiple(extent, lanes);
  const Expr whole_end = has_tail ? end & -lanes : end;

  const Expr outer_mask = std::exchange(tail_mask_, {});
  const int outer_lanes = std::exchange(lanes_, lanes);
  const auto run = [&](Expr first) { body(indices_.Lanes(first, lanes, Size(extent))); };
  code_.For(begin, whole_end, lanes, length / lanes, run);
  if (has_tail) {
    code_.For(whole_end, end, lanes, 1, [&](Expr first) {
      tail_mask_ = code_.LaneIds({Scalar::kI32, lanes}) < Cast(end - whole_end, Scalar::kI32);
      run(first);
    });
  }
  tail_mask_ = outer_mask;
  lanes_ = outer_lanes;
}

void Kernel::UnrolledVectorLoop(Dim extent, int lanes, const LoopBody& body) {
  constexpr int64_t kMostCopies = 16;
  const std::optional<int64_t> length = extent.constant();
  if (!length || *length % lanes != 0 || *length > kMostCopies * lanes)
    return VectorLoop(extent, lanes, body);
  const Expr outer_mask = std::exchange(tail_mask_, {});
  const int outer_lanes = std::exchange(lanes_, lanes);
  const Index within = indices_.Lanes(code_.Int(0), lanes, lanes);
  for (int64_t first = 0; first < *length; first += lanes) body(within + first);
  tail_mask_ = outer_mask;
  lanes_ = outer_lanes;
}

void Kernel::Shortened(Dim extent, Expr end, const std::function<void()>& body) {
  shortened_ = extent;
  shortened_end_ = end;
  body();
  shortened_ = {};
}

void Kernel::Unmasked(const std::function<void()>& body) {
  const Expr mask = std::exchange(tail_mask_, {});
  body();
  tail_mask_ = mask;
}

void Kernel::Prefetching(const std::function<void()>& body) {
  is_prefetching_ = true;
  body();
  is_prefetching_ = false;
}

int Kernel::WideLanes(Dim extent, int lanes) {
  for (int wide : {4 * lanes, 2 * lanes}) {
    if (wide <= kMostWideLanes && IsMultiple(extent, wide)) return wide;
  }
  return lanes;
}

// One step for each loop, outermost first, and the constant last. The inner loop is left with a
// base, an index and a displacement, and neighbouring elements share all but the last.
Expr Kernel::Address(Memory memory, const Index& offset) {
  std::map<int, Index> by_depth;
  for (const auto& [monomial, coefficient] : offset.terms()) {
    const Index term(monomial, coefficient);
    by_depth[monomial.empty() ? INT_MAX : indices_.Depth(term)] += term;
  }
  for (const auto& [depth, terms] : by_depth) memory = memory.At(indices_.EmitFirstLane(terms));
  return memory.address;
}

// The choice is made outside the loops that stay within the zeros, such as one over channels.
Expr Kernel::AddressOrZeros(const Memory& memory, const Index& offset, Expr guard) {
  const int64_t room = (kZeroBytes - kWidestVectorBytes) / BytesOf(memory.scalar);
  const Index inner = indices_.PartInside(offset, guard.depth(), room);
  Memory chosen = memory;
  chosen.address = Select(guard, Address(memory, offset - inner), Word({Argument::Kind::kZeros}));
  return Address(chosen, inner);
}

// Two loads and a shuffle are much faster than a gather. The second starts one element
// early, so that neither reaches past the last that is wanted.
Expr Kernel::EveryOther(Scalar bits, Expr first, Expr mask, bool is_read_only) {
  std::vector<Expr> halves;
  std::vector<int> picks(lanes_);
  for (int half = 0; half < 2; ++half) {
    std::vector<int> spread(lanes_, lanes_);
    for (int lane = 0; lane < lanes_ / 2; ++lane) {
      spread[2 * lane + half] = half * lanes_ / 2 + lane;
      picks[half * lanes_ / 2 + lane] = half * (lanes_ + 1) + 2 * lane;
    }
    halves.push_back(code_.Load({bits, lanes_}, Advance(first, half * (lanes_ - 1) * BytesOf(bits)),
                                mask.present() ? Shuffle(mask, Like(mask, 0), spread) : Expr(),
                                is_read_only));
  }
  return Shuffle(halves[0], halves[1], picks);
}

// As one channel of an image's pixels. The second load ends at the last byte that is wanted.
Expr Kernel::SpacedBytes(Scalar bits, Expr first, int step, bool is_read_only) {
  const int width = step == 2 ? lanes_ : 2 * lanes_;
  const int second = (lanes_ - 1) * step + 1 - width;
  std::vector<int> picks(lanes_);
  for (int lane = 0; lane < lanes_; ++lane)
    picks[lane] = lane * step < width ? lane * step : width + lane * step - second;
  const Expr low = code_.Load({bits, width}, first, Expr(), is_read_only);
  const Expr high = code_.Load({bits, width}, Advance(first, second), Expr(), is_read_only);
  return Shuffle(low, high, picks);
}

// As an image is enlarged. Lanes that share an element exist if the first of them does.
Expr Kernel::Repeated(const Memory& memory, const IndexSpace::Repetition& lanes, Expr mask) {
  std::vector<int> firsts(lanes_ / lanes.times), picks(lanes_);
  for (int lane = 0; lane < lanes_; ++lane) picks[lane] = lane / lanes.times;
  for (int i = 0; i < std::ssize(firsts); ++i) firsts[i] = i * lanes.times;
  const Expr loaded =
      code_.Load({StoredBits(memory.scalar), lanes_ / lanes.times}, Address(memory, lanes.first),
                 mask.present() ? Shuffle(mask, mask, firsts) : Expr(), memory.is_read_only);
  return Shuffle(loaded, loaded, picks);
}

// Along an axis of which only the run can tell whether it has a single element.
Expr Kernel::MaybeBroadcast(const Memory& memory, const Index& offset, Expr mask) {
  const Scalar bits = StoredBits(memory.scalar);
  const Expr first = Address(memory, offset);
  const Expr steps = Equal(indices_.Emit(indices_.LaneStride(offset).value()), 1);
  const Expr run = code_.Load({bits, lanes_}, Select(steps, first, Word({Argument::Kind::kZeros})),
                              mask, memory.is_read_only);
  return Select(steps, run, Splat(code_.Load(bits, first, {}, memory.is_read_only), lanes_));
}

Expr Kernel::Load(const Memory& memory, const Index& offset, Expr guard) {
  const Scalar bits = StoredBits(memory.scalar);
  const std::optional<Index> stride = indices_.LaneStride(offset);
  Expr mask = memory.has_slack && stride == Index(1) ? Expr() : tail_mask_;
  if (stride == Index(2) && !vectors_.spans_threads() && BytesOf(bits) > 1 &&
      vectors_.bytes >= (BytesOf(bits) == 2 ? 64 : 32) && lanes_ >= 4 && lanes_ <= LanesOf(bits)) {
    if (guard.present()) mask = Both(mask, Splat(guard, lanes_));
    return FromStored(EveryOther(bits, Address(memory, offset), mask, memory.is_read_only),
                      memory.scalar);
  }
  if (const int64_t step = stride ? stride->constant().value_or(0) : 0;
      step >= 2 && step <= 4 && BytesOf(bits) == 1 && lanes_ >= 4 && 2 * lanes_ <= vectors_.bytes &&
      !mask.present() && !guard.present() && !vectors_.spans_threads()) {
    return FromStored(SpacedBytes(bits, Address(memory, offset), step, memory.is_read_only),
                      memory.scalar);
  }
  if (!stride && !guard.present() && !vectors_.spans_threads()) {
    if (const auto repetition = indices_.AsRepetition(offset))
      return FromStored(Repeated(memory, *repetition, mask), memory.scalar);
  }
  if (stride && zeros_or_ones_.contains(*stride) && !guard.present() && !vectors_.spans_threads())
    return FromStored(MaybeBroadcast(memory, offset, mask), memory.scalar);
  if (stride != Index(0) && stride != Index(1)) {
    if (guard.present()) mask = Both(mask, Splat(guard, lanes_));
    const Expr offsets = indices_.Emit(offset) * BytesOf(bits);
    return FromStored(code_.Gather(bits, memory.address, offsets, mask, memory.is_read_only),
                      memory.scalar);
  }

  const bool is_uniform = stride == Index(0);
  const bool guard_varies = guard.present() && guard.lanes() > 1;
  if (guard_varies) mask = Both(mask, guard);
  Expr address = Address(memory, offset);
  if (guard.present() && (is_uniform || !guard_varies)) {
    address = AddressOrZeros(memory, offset, guard_varies ? Any(mask) : guard);
  }
  // The processor fetches nothing ahead of masked loads by itself.
  if (guard_varies && !is_uniform && !vectors_.spans_threads())
    code_.Hoisted(address.depth(), [&] { code_.Prefetch(Advance(address, kBytesAhead), 1); });
  const Expr loaded = FromStored(code_.Load({bits, is_uniform ? 1 : lanes_}, address,
                                            is_uniform ? Expr() : mask, memory.is_read_only),
                                 memory.scalar);
  return is_uniform && guard_varies ? Select(guard, loaded, Like(loaded, 0)) : loaded;
}

void Kernel::Store(const Memory& memory, const Index& offset, Expr value) {
  value = ToStored(value, memory.scalar);
  const std::optional<Index> stride = indices_.LaneStride(offset);
  if (stride == Index(0) && value.lanes() == 1) {
    code_.Store(value, Address(memory, offset));
  } else if (stride == Index(1)) {
    code_.Store(Splat(value, lanes_), Address(memory, offset),
                memory.has_slack ? Expr() : tail_mask_);
  } else if (const auto step = stride ? stride->constant() : std::nullopt;
             step && lanes_ > 1 && BytesOf(value.scalar()) == 1 && !tail_mask_.present() &&
             !vectors_.spans_threads()) {
    // No processor scatters bytes, and these need no vector of addresses.
    value = Splat(value, lanes_);
    for (int lane = 0; lane < lanes_; ++lane)
      code_.Store(Shuffle(value, value, {lane}), Advance(Address(memory, offset), *step * lane));
  } else {
    code_.Scatter(Splat(value, lanes_), memory.address,
                  Splat(indices_.Emit(offset), lanes_) * BytesOf(memory.scalar), tail_mask_);
  }
}

Expr Kernel::LoadElement(Value operand, const Packing& packing, const Index& offset, Expr guard) {
  if (is_prefetching_) {
    constexpr int64_t kLineBytes = 64;
    const Memory memory = Tensor(operand, packing);
    const int64_t bytes =
        indices_.LaneStride(offset) == Index(1) ? lanes_ * BytesOf(memory.scalar) : 0;
    for (int64_t line = 0; line < bytes; line += kLineBytes)
      code_.Prefetch(Advance(Address(memory, offset), line), 2);
    return code_.Constant(0, ComputedScalar(operand));
  }
  loads_since_store_.emplace_back(operand, offset);
  const Expr loaded = Load(Tensor(operand, packing), offset, guard);
  return packing.encoding != nullptr ? packing.encoding->decode(loaded) : loaded;
}

void Kernel::StoreElement(Value result, const Index& offset, Expr value) {
  for (const auto& [operand, loaded_at] : std::exchange(loads_since_store_, {})) {
    if (loaded_at != offset) must_stay_.insert(operand);
  }
  Store(Output(result), offset, value);
}

void Kernel::FailIf(Expr condition, Expr guard, Fault fault) {
  if (is_prefetching_) return;
  condition = Both(condition, guard);
  if (condition.lanes() > 1) condition = Any(Both(condition, tail_mask_));
  if (condition.constant() == 0) return;
  code_.Hoisted(condition.depth(), [&] {
    code_.If(condition, [&] {
      code_.Store(code_.Int(static_cast<int64_t>(fault)), Word({Argument::Kind::kFault}));
    });
  });
}

std::optional<Launch> Kernel::Finish() {
  if (abandoned_) return std::nullopt;
  for (const auto& load : loads_since_store_) must_stay_.insert(load.first);
  for (const Argument& argument : launch_.arguments) {
    if (argument.value && !must_stay_.contains(argument.value)) {
      launch_.overwritable.push_back(argument.value);
    }
  }
  launch_.kernel = code_.Finish();
  return std::move(launch_);
}

std::optional<Launch> CheapestIfAny(Vectors vectors, size_t count,
                                    const std::function<void(Kernel&, size_t)>& write,
                                    size_t* chosen) {
  constexpr double kClearlyBetter = 0.9;
  std::optional<Launch> best;
  double best_cost = 0;
  for (size_t way = 0; way < count; ++way) {
    Kernel kernel(vectors);
    write(kernel, way);
    std::optional<Launch> launch = kernel.Finish();
    if (!launch) continue;
    const double cost = EstimateCost(*launch->kernel, vectors);
    if (best && cost > kClearlyBetter * best_cost) continue;
    best = std::move(launch);
    best_cost = cost;
    if (chosen != nullptr) *chosen = way;
  }
  return best;
}

Launch Cheapest(Vectors vectors, size_t count, const std::function<void(Kernel&, size_t)>& write,
                size_t* chosen) {
  std::optional<Launch> best = CheapestIfAny(vectors, count, write, chosen);
  if (!best) throw std::logic_error("no loop nest can compute the region");
  return std::move(*best);
}

}  // namespace smelt::kit
