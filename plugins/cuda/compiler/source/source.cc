#include "plugins/cuda/compiler/source/source.h"

#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "plugins/cuda/compiler/source/expression.h"
#include "plugins/cuda/module/calls.h"

namespace smelt::cuda {
namespace {

using ir::Instruction;
using ir::Op;

// Which word of the closure, the first parameter, an instruction loads.
std::optional<int64_t> ClosureWord(const Instruction& in) {
  if (in.op != Op::kLoad) return std::nullopt;
  const Instruction& pointer = *in.operands[0];
  const bool is_advanced = pointer.op == Op::kAdvance;
  if ((is_advanced ? pointer.operands[0] : &pointer)->id != 0) return std::nullopt;
  return is_advanced ? pointer.operands[1]->bits / 8 : 0;
}

class KernelWriter {
 public:
  KernelWriter(const ir::Function& kernel, bool fits_shared_memory, std::string& out)
      : kernel_(kernel),
        fits_shared_memory_(fits_shared_memory),
        out_(out),
        needed_(kernel.instructions.size()) {}

  void Write() {
    MarkNeeded(kernel_.blocks.front());
    WriteClosureType();
    // Asking for no more than one block keeps the assembler from spilling for occupancy's sake.
    Line("extern \"C\" __global__ void __launch_bounds__({}, 1)", kMostWarpsInBlock * kWarpThreads);
    Open("{0}({0}_closure closure, i64 tasks, ptr global_scratch, i64 scratch_bytes)",
         kernel_.name);
    for (const auto& [id, type] : variables_) Line("{} v{};", TypeName(type), id);
    Open("for (i64 task = WarpInGrid(); task < tasks; task += WarpsInGrid())");
    WriteBlock(kernel_.blocks.front());
    Close();
    Close();
  }

 private:
  template <typename... Arguments>
  void Line(std::format_string<const Arguments&...> format, const Arguments&... arguments) {
    out_.append(indent_, ' ').append(std::format(format, arguments...)) += '\n';
  }
  template <typename... Arguments>
  void Open(std::format_string<const Arguments&...> format, const Arguments&... arguments) {
    Line("{} {{", std::format(format, arguments...));
    indent_ += 2;
  }
  void Close(const char* after = "") {
    indent_ -= 2;
    Line("}}{}", after);
  }

  void MarkNeeded(const ir::Block& block) {
    for (const Instruction* in : block | std::views::reverse) {
      if (in->type.scalar == ir::Scalar::kVoid) needed_[in->id] = true;
      if (!needed_[in->id] || ClosureWord(*in)) continue;
      for (const Instruction* operand : in->operands) needed_[operand->id] = true;
      for (const ir::Block* body : in->bodies | std::views::reverse) MarkNeeded(*body);
      if (in->op == Op::kStore && in->operands[1]->op == Op::kLocal) {
        variables_[in->operands[1]->id] = in->operands[0]->type;
      }
    }
  }

  // Typed as pointers, the words are known to be in global memory.
  void WriteClosureType() {
    std::map<int64_t, ir::Type> words;
    for (const Instruction& in : kernel_.instructions) {
      if (const std::optional<int64_t> word = ClosureWord(in)) words[*word] = in.type;
    }
    Line("");
    Open("struct {}_closure", kernel_.name);
    for (const auto& [word, type] : words) Line("{} word{};", TypeName(type), word);
    Close(";");
  }

  void WriteBlock(std::span<const Instruction* const> block) {
    for (const Instruction* in : block) {
      if (needed_[in->id] && !IsWrittenInPlace(*in) && in->op != Op::kLocal) WriteInstruction(*in);
    }
  }

  static std::string Mask(const Instruction& in, size_t number, ir::Type type) {
    if (number < in.operands.size()) return Whole(*in.operands[number]);
    return std::format("Splat<{}>(true)", LanesInThread(type));
  }

  void Define(const Instruction& in, const std::string& value) {
    Line("const {} v{} = {};", TypeName(in.type), in.id, value);
  }

  void WriteInstruction(const Instruction& in) {
    const auto whole = [&](size_t number) { return Whole(*in.operands[number]); };
    switch (in.op) {
      case Op::kParameter: {
        const char* values[] = {"", "task", "task + 1",
                                fits_shared_memory_ ? "SharedScratch(scratch_bytes)"
                                                    : "Scratch(global_scratch, scratch_bytes)"};
        return Define(in, values[in.bits]);
      }
      case Op::kLoad:
        if (const std::optional<int64_t> word = ClosureWord(in))
          return Define(in, std::format("closure.word{}", *word));
        if (in.operands[0]->op == Op::kLocal) return Define(in, whole(0));
        if (in.type.lanes == 1) break;
        return Define(in, std::format("Load<{}>({}, {})", NameOf(in.type.scalar), whole(0),
                                      Mask(in, 1, in.type)));
      case Op::kStore:
        if (in.operands[1]->op == Op::kLocal) return Line("{} = {};", whole(1), whole(0));
        if (in.operands[0]->type.lanes == 1)
          return Line("StoreScalar({}, {});", whole(0), whole(1));
        return Line("Store({}, {}, {});", whole(0), whole(1), Mask(in, 2, in.operands[0]->type));
      case Op::kGather:
        if (in.type.lanes < kLanesOfRuns || in.operands[1]->type.scalar != ir::Scalar::kI64) break;
        return Define(in, std::format("Gather<{}>({}, {}, {})", NameOf(in.type.scalar), whole(0),
                                      whole(1), Mask(in, 2, in.type)));
      case Op::kIntrinsic:
        if (in.type.lanes == kWarpThreads) break;
        return Define(in, Expression(in));
      case Op::kScatter:
        return Line("EACH({}) if ({}) *({}*)({} + {}) = {};", LanesInThread(in.operands[0]->type),
                    in.operands.size() > 3 ? Lane(*in.operands[3]) : "true",
                    NameOf(in.operands[0]->type.scalar), whole(1), Lane(*in.operands[2]),
                    Lane(*in.operands[0]));
      case Op::kSynchronize:
        return Line("__syncwarp();");
      case Op::kFor:
        Open("for (i64 {0} = {1}; {0} < {2}; {0} += {3})", Lane(*in.bodies[0]->front()), whole(0),
             whole(1), whole(2));
        WriteBlock(std::span(*in.bodies[0]).subspan(1));
        return Close();
      case Op::kWhile:
        Open("while (true)");
        WriteBlock(*in.bodies[0]);
        Line("if (!{}) break;", whole(0));
        WriteBlock(*in.bodies[1]);
        return Close();
      case Op::kIf:
        Open("if ({})", whole(0));
        WriteBlock(*in.bodies[0]);
        Close();
        if (in.bodies[1]->empty()) return;
        Open("else");
        WriteBlock(*in.bodies[1]);
        return Close();
      default:
        break;
    }
    if (in.type.lanes == 1) return Define(in, Expression(in));
    Line("LANES({}, {}, v{}, {});", NameOf(in.type.scalar), LanesInThread(in.type), in.id,
         Expression(in));
  }

  const ir::Function& kernel_;
  bool fits_shared_memory_;
  std::string& out_;
  size_t indent_ = 0;
  std::vector<bool> needed_;           // By instruction.
  std::map<int, ir::Type> variables_;  // By the instruction of their address.
};

}  // namespace

std::string WriteSource(const ir::Function& kernel, bool fits_shared_memory) {
  std::string source;
  KernelWriter(kernel, fits_shared_memory, source).Write();
  return source;
}

}  // namespace smelt::cuda
