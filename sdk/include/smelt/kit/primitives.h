// The table of primitives: what each is, what it costs, how it is computed and how it can fail.
// Fusion, the schedule and the templates ask here, and test no operator's name.
#pragma once

#include <string_view>

#include "smelt/kit/ir/builder.h"
#include "smelt/kit/kernel/launch.h"
#include "smelt/plugin/context.h"
#include "smelt/plugin/registry.h"

namespace smelt::kit {

class Elements;
class Region;
struct Point;

enum class Class {
  // Only index arithmetic: free, however often it is repeated.
  kIdentity,
  kBroadcast,
  kReshape,
  kTranspose,
  kSlice,
  kWindows,
  kIota,
  // Index arithmetic under a condition.
  kPad,
  kConcat,
  kGather,

  kElementwise,
  kReduction,  // A loop for each element.
  kRowwise,    // A loop for each row.
  // Contractions, which have tiled loop nests that others join.
  kMatMul,
  kConv,

  // The rest never fuse.
  kOwnNest,
  kRegion,
  kForeign,    // A region that another backend has compiled, or an operator with its own kernel.
  kSizes,      // Its value is known as sizes, and is written out for whoever reads it.
  kReadSizes,  // Gives symbols their values.
  kDraw,       // Gets a random number from the runtime.
  kIf,
  kLoop,
  kUnknown,
};

constexpr bool IsFreeMovement(Class of) { return of <= Class::kIota; }
constexpr bool IsMovement(Class of) { return of <= Class::kGather; }
constexpr bool IsReducing(Class of) { return of == Class::kReduction || of == Class::kRowwise; }
constexpr bool IsContraction(Class of) { return of == Class::kMatMul || of == Class::kConv; }
constexpr bool IsFusible(Class of) { return of <= Class::kConv; }

// Of a contraction. Only a backend that fuses "quantized" gets those that are.
enum class Quantization {
  kNone,
  kBytes,   // Unsigned bytes times constant signed ones, summed in 32 bits.
  kBlocks,  // Floats times BlockWeights.
};

struct Primitive {
  std::string_view op;
  Class of;
  // Rough cycles for a vector of eight elements, of movement and elementwise operators.
  double (*cost)(Node node) = nullptr;
  ir::Expr (*element)(Elements& elements, Node node, const Point& point) = nullptr;
  Fault fault = Fault::kNone;
  Step (*own_nest)(const Region& region, ir::Vectors vectors) = nullptr;
  // Of a composite operator: whether `element` can compute this node, so that it is kept whole.
  bool (*keeps)(Node node) = nullptr;
  // Declines a form that cannot be computed.
  Outcome (*check)(Node node) = nullptr;
  Quantization quantization = Quantization::kNone;
  // Its result is its first input with some rows along "axis" written, so it can be an Extension.
  bool writes_rows = false;
  // The first launch of its own nest only copies its first input into its result.
  bool starts_with_a_copy = false;
  // What a backend must list in its `fuses` to keep it whole, if anything.
  std::string_view needs = {};
};

// For an operator that has no row, one that says no more than the host knows of it.
const Primitive& PrimitiveOf(Node node);
inline Class ClassOf(Node node) { return PrimitiveOf(node).of; }

// For Backend::keeps_whole and Backend::supports. A backend that uses the first lists the option.
bool KeepsWhole(Node node, const Context& context);
Option ExpandOption();
Outcome Supports(Node node, const Context& context);

}  // namespace smelt::kit
