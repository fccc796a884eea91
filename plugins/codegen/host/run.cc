#include "plugins/codegen/host/run.h"

#include <algorithm>
#include <utility>

#include "plugins/codegen/kernel/kernel.h"
#include "smelt/module.h"

namespace smelt::codegen {
namespace {

using ir::Expr;
using ir::Scalar;

constexpr const char* kOutOfMemory = "out of memory";

// Below this many flops and bytes, about two microseconds, other threads cost more than they give.
constexpr int64_t kWorthSharing = 100'000;

// With fewer, threads wait for the one that drew an extra task.
constexpr int64_t kTasksForEachThread = 3;

// launch(run, kernel, closure, tasks, work)
std::unique_ptr<ir::Function> Launcher() {
  ir::Builder code(
      {}, {Scalar::kPointer, Scalar::kPointer, Scalar::kPointer, Scalar::kI64, Scalar::kI64});
  const Expr run = code.Parameter(0);
  const Expr kernel = code.Parameter(1);
  const Expr closure = code.Parameter(2);
  const Expr tasks = code.Parameter(3);
  const auto field = [&](size_t offset) {
    return code.Load(Scalar::kPointer, Advance(run, offset));
  };
  code.If(
      Both(tasks > 1, code.Parameter(4) > kWorthSharing),
      [&] {
        code.Call({}, field(offsetof(SmeltRun, parallel_for)), {run, kernel, closure, tasks});
      },
      [&] {
        const Expr scratch = field(offsetof(SmeltRun, scratch));
        code.Store(code.Int(0), scratch);
        code.If(tasks > 0, [&] { code.Call({}, kernel, {closure, code.Int(0), tasks, scratch}); });
      });
  return code.Finish();
}

// begin_step(run, step, flops, bytes)
std::unique_ptr<ir::Function> StepMarker() {
  ir::Builder code({}, {Scalar::kPointer, Scalar::kI64, Scalar::kI64, Scalar::kI64});
  const Expr run = code.Parameter(0);
  const Expr mark = code.Load(Scalar::kPointer, Advance(run, offsetof(SmeltRun, begin_step)));
  code.If(!Equal(mark, code.Null()), [&] {
    code.Call({}, mark, {run, code.Parameter(1), code.Parameter(2), code.Parameter(3)});
  });
  return code.Finish();
}

std::vector<Value> Operands(Node node) {
  std::vector<Value> operands = node.inputs();
  if (node.Is("smelt.Region")) return operands;
  for (Graph body : node.bodies()) operands = Joined(operands, body.captures());
  return operands;
}

// For each node, and then for the graph's end, the graph's own values that are dead after it.
std::vector<std::vector<Value>> LastUses(Graph graph, const std::vector<Node>& nodes) {
  std::unordered_map<Value, size_t> last;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (Value operand : Operands(nodes[i])) last[operand] = i;
    for (Value output : nodes[i].outputs()) last[output] = i;
  }
  for (Value output : graph.outputs()) last[output] = nodes.size();
  std::vector<std::vector<Value>> dead(nodes.size() + 1);
  for (Node node : nodes) {
    for (Value output : node.outputs()) {
      if (output) dead[last[output]].push_back(output);
    }
  }
  return dead;
}

// The names of the nodes that can raise a fault, for its message.
std::string Suspects(const Region& region, Fault fault) {
  std::string names;
  for (Node node : fault == Fault::kDivisionByZero
                       ? region.NodesOf({"Div", "Mod"})
                       : region.NodesOf({"Gather", "GatherElements", "GatherND", "ScatterElements",
                                         "ScatterND"})) {
    if (fault == Fault::kDivisionByZero && IsFloat(node.output().element_type())) continue;
    names += (names.empty() ? "" : " or ") + node.op();
    if (!node.name().empty()) names += " \"" + std::string(node.name()) + "\"";
  }
  return names;
}

}  // namespace

Run::Run(Plan& plan, const Templates& templates, Library& library, BundleWriter& bundle)
    : plan_(plan),
      templates_(templates),
      library_(library),
      bundle_(bundle),
      function_(1),
      code_(function_.code()),
      weights_(bundle),
      fault_(code_.Local(sizeof(int64_t))),
      count_(code_.Local(sizeof(int64_t))) {
  library.AddAs(Launcher(), "launch");
  library.AddAs(StepMarker(), "begin_step");
  code_.Store(code_.Int(0), fault_);
}

std::unique_ptr<ir::Function> Run::Write(Graph graph) {
  const std::vector<Value> outputs = graph.outputs();
  for (int64_t i = 0; i < std::ssize(outputs); ++i) output_numbers_.emplace(outputs[i], i);
  PlaceInputs(graph);
  WriteBody(graph, plan_.open_facts(), [&] {
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      if (written_outputs_.contains(i)) continue;
      const Expr output = AllocateOutput(outputs[i], i);
      Copy(output, AddressOf(outputs[i]), function_.BytesOf(outputs[i]));
    }
  });
  code_.Call({}, code_.AddressOf("begin_step"),
             {code_.Parameter(0), code_.Int(-1), code_.Int(0), code_.Int(0)});
  return function_.Finish();
}

Expr Run::Field(Scalar scalar, size_t offset) {
  return code_.Argument(scalar, Advance(code_.Parameter(0), offset));
}

Expr Run::CallRuntime(Scalar result, size_t offset, const std::vector<Expr>& arguments) {
  return code_.Call(result, Field(Scalar::kPointer, offset),
                    Joined({code_.Parameter(0)}, arguments));
}

// The array lasts until the next one is made.
Expr Run::Spill(const std::vector<Expr>& words) {
  if (words.size() >= spill_words_) {
    spill_words_ = 2 * words.size() + 1;
    spill_ = code_.Local(spill_words_ * sizeof(int64_t));
  }
  for (size_t i = 0; i < words.size(); ++i) code_.Store(words[i], WordAt(spill_, i));
  return spill_;
}

void Run::PlaceInputs(Graph graph) {
  const Expr words = Field(Scalar::kPointer, offsetof(SmeltRun, plan));
  std::vector<Expr> sizes(plan_.input_sizes().size());
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = code_.Argument(Scalar::kI64, WordAt(words, i));
  function_.Bind(plan_.input_sizes(), sizes);

  const Expr inputs = Field(Scalar::kPointer, offsetof(SmeltRun, inputs));
  int64_t number = 0;
  for (Value input : graph.inputs()) {
    Expr address = code_.Argument(Scalar::kPointer, WordAt(inputs, number++));
    if (const Value fallback = input.default_value()) {
      address = Select(Equal(address, code_.Null()), AddressOf(fallback), address);
    }
    Place(input, address, false);
  }
}

void Run::WriteBody(Graph body, std::vector<Fact> facts,
                    const std::function<void()>& take_outputs) {
  const std::vector<Node> nodes = body.nodes();
  const std::vector<std::vector<Value>> dead = LastUses(body, nodes);
  function_.CheckKnown(facts);
  for (size_t i = 0; i < nodes.size(); ++i) {
    WriteNode(nodes[i]);
    if (!IsRegion(nodes[i])) function_.CheckKnown(facts);
    for (Value value : dead[i]) Free(value);
  }
  take_outputs();
  for (Value value : dead.back()) Free(value);
}

void Run::WriteNode(Node node) {
  if (!RunsOnHost(node)) return WriteStep(node);
  if (node.Is("If")) return WriteIf(*this, node);
  if (node.Is("Loop")) return WriteLoop(*this, node);
  if (node.Is("smelt.Entropy")) {
    AllocateResult(node.output());
    const Expr status = code_.Call(Scalar::kI32, code_.AddressOf("getentropy"),
                                   {AddressOf(node.output()), code_.Int(sizeof(uint64_t))});
    function_.FailIf(!Equal(status, 0), "the system has no random numbers to give");
  } else if (node.Is("smelt.ReadDims")) {
    const Shape symbols = node.output().contents().value();
    const Expr address = AddressOf(node.input(0));
    std::vector<Expr> read(symbols.size());
    for (size_t i = 0; i < read.size(); ++i) read[i] = code_.Load(Scalar::kI64, WordAt(address, i));
    function_.Bind(symbols, read);
  }
}

void Run::WriteStep(Node node) {
  const Region region(node, layouts_);
  Step step = templates_(region);
  if (!step.layout.empty()) layouts_[node.output()] = step.layout;
  auto launch = step.launches.begin();
  if (step.counted) {
    WriteLaunch(std::move(*launch++), step, region, code_.Int(1, Scalar::kBool), 0);
    function_.Bind({step.counted}, {code_.Load(Scalar::kI64, count_)});
  }

  const Dim bytes = region.Bytes();
  code_.Call(
      {}, code_.AddressOf("begin_step"),
      {code_.Parameter(0), code_.Int(steps_), function_.Emit(step.flops), function_.Emit(bytes)});
  bundle_.AddStep(step.kind + "_" + std::to_string(steps_++), step.kind, {node});
  for (Value output : node.outputs()) {
    if (output) AllocateResult(output);
  }
  Expr has_work = code_.Int(1, Scalar::kBool);
  for (Expr size : function_.Emit(node.output().shape())) has_work = Both(has_work, size > 0);
  for (; launch != step.launches.end(); ++launch) {
    WriteLaunch(std::move(*launch), step, region, has_work, step.flops + bytes);
  }
}

void Run::WriteLaunch(Launch launch, const Step& step, const Region& region, Expr has_work,
                      Dim work) {
  if (plan_.Knows({launch.scratch_bytes})) {
    plan_.NeedScratch(launch.scratch_bytes);
  } else {
    const Expr scratch = CallRuntime(Scalar::kPointer, offsetof(SmeltRun, grow_scratch),
                                     {function_.Emit(launch.scratch_bytes)});
    function_.FailIf(Equal(scratch, code_.Null()), kOutOfMemory);
  }
  const Expr whole_tasks = Select(has_work, function_.Emit(launch.tasks), code_.Int(0));
  Expr parts = code_.Int(1);
  if (launch.most_parts > 1) {
    const Expr wanted =
        (Field(Scalar::kI64, offsetof(SmeltRun, threads)) - 1) * kTasksForEachThread;
    parts = Min(wanted / Max(whole_tasks, 1) + 1, launch.most_parts);
  }
  std::vector<Expr> closure;
  closure.reserve(launch.arguments.size());
  for (const Argument& argument : launch.arguments) closure.push_back(ValueOf(argument, parts));
  const std::string& name = library_.Add(std::move(launch.kernel), step.kind);
  kernels_.insert(name);
  const Expr tasks = whole_tasks * parts;
  code_.Call(
      {}, code_.AddressOf("launch"),
      {code_.Parameter(0), code_.AddressOf(name), Spill(closure), tasks, function_.Emit(work)});
  if (std::any_of(launch.arguments.begin(), launch.arguments.end(),
                  [](const Argument& one) { return one.kind == Argument::Kind::kFault; })) {
    CheckFault(region);
  }
}

Expr Run::ValueOf(const Argument& argument, Expr parts) {
  switch (argument.kind) {
    case Argument::Kind::kTensor:
      return AddressOf(argument.value, argument.packing);
    case Argument::Kind::kSize:
      return function_.Emit(argument.size);
    case Argument::Kind::kParts:
      return parts;
    case Argument::Kind::kZeros:
      return Field(Scalar::kPointer, offsetof(SmeltRun, weights));
    case Argument::Kind::kFault:
      return fault_;
    case Argument::Kind::kCount:
      return count_;
  }
  return {};
}

void Run::CheckFault(const Region& region) {
  const Expr raised = code_.Load(Scalar::kI64, fault_);
  for (const auto& [fault, what] :
       {std::pair(Fault::kIndexOutOfRange, "an index is out of range in "),
        {Fault::kDivisionByZero, "an integer is divided by zero in "}}) {
    if (const std::string where = Suspects(region, fault); !where.empty()) {
      function_.FailIf(Equal(raised, static_cast<int64_t>(fault)), what + where);
    }
  }
}

Expr Run::AddressOf(Value value, const Packing& packing) {
  if (const auto placed = addresses_.find(value); placed != addresses_.end()) return placed->second;
  if (value.producer()) return StoreContents(value);
  return Advance(Field(Scalar::kPointer, offsetof(SmeltRun, weights)),
                 weights_.OffsetOf(value, packing));
}

// Values that are known as sizes are given memory only where something wants to read it.
Expr Run::StoreContents(Value value) {
  const Shape contents = value.contents().value();
  const Scalar scalar = StoredScalar(value);
  const Expr address = code_.Local(BytesOf(scalar) * (std::ssize(contents) + 1));
  for (int64_t i = 0; i < std::ssize(contents); ++i) {
    code_.Store(ToStored(Cast(function_.Emit(contents[i]), scalar), scalar),
                Advance(address, i * BytesOf(scalar)));
  }
  return address;
}

void Run::Place(Value value, Expr address, bool owned) {
  addresses_[value] = address;
  if (owned) owned_.insert(value);
}

void Run::AllocateResult(Value value) {
  if (const auto output = output_numbers_.find(value); output != output_numbers_.end()) {
    Place(value, AllocateOutput(value, output->second), false);
  } else if (plan_.Knows(value.shape())) {
    const Expr word =
        WordAt(Field(Scalar::kPointer, offsetof(SmeltRun, plan)), plan_.Allocate(value));
    const Expr arena = Field(Scalar::kPointer, offsetof(SmeltRun, arena));
    Place(value, Advance(arena, code_.Load(Scalar::kI64, word)), false);
  } else {
    Place(value, Allocate(function_.BytesOf(value)), true);
  }
}

Expr Run::AllocateOutput(Value value, int64_t index) {
  written_outputs_.insert(index);
  const Expr address = CallRuntime(
      Scalar::kPointer, offsetof(SmeltRun, allocate_output),
      {code_.Int(index), code_.Int(value.rank()), Spill(function_.Emit(value.shape()))});
  function_.FailIf(Equal(address, code_.Null()), kOutOfMemory);
  return address;
}

Expr Run::Allocate(Expr bytes) {
  const Expr address = CallRuntime(Scalar::kPointer, offsetof(SmeltRun, allocate), {bytes});
  function_.FailIf(Equal(address, code_.Null()), kOutOfMemory);
  return address;
}

void Run::Release(Expr address) { CallRuntime({}, offsetof(SmeltRun, release), {address}); }

void Run::Copy(Expr to, Expr from, Expr bytes) {
  code_.Call(Scalar::kPointer, code_.AddressOf("memcpy"), {to, from, bytes});
}

void Run::Free(Value value) {
  if (owned_.erase(value) > 0) Release(addresses_.at(value));
  plan_.Free(value);
}

}  // namespace smelt::codegen
