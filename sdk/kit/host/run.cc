#include "sdk/kit/host/run.h"

#include <algorithm>
#include <utility>

#include "smelt/kit/kernel/kernel.h"
#include "smelt/module.h"

namespace smelt::kit {
namespace {

using ir::Expr;
using ir::Scalar;

// With fewer, threads wait for the one that drew an extra task.
constexpr int64_t kTasksForEachThread = 3;

constexpr const char* kOldRuntime = "the bundle needs a newer runtime";

}  // namespace

Run::Run(const Schedule& schedule, Plan& plan, Device& device, Weights& weights,
         BundleWriter& bundle)
    : schedule_(schedule),
      plan_(plan),
      device_(device),
      bundle_(bundle),
      function_(1),
      code_(function_.code()),
      weights_(weights),
      buffers_(schedule.buffers.size()) {}

std::unique_ptr<ir::Function> Run::Write() {
  const std::vector<Value> outputs = schedule_.main.graph.outputs();
  PlaceInputs(schedule_.main.graph);
  WriteBlock(schedule_.main, plan_.open_facts(), [&] {
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      if (!schedule_.returned_by_branches.contains(outputs[i])) Return(outputs[i], i);
    }
  });
  device_.BeginStep(function_, Device::kNoStep);
  return function_.Finish();
}

void Run::Return(Value value, int64_t number) {
  if (const auto id = schedule_.buffer_of.find(value); id != schedule_.buffer_of.end()) {
    const Buffer& buffer = schedule_.buffers[id->second];
    if (buffer.memory == Buffer::Memory::kOutput && buffer.number == number) return;
  }
  const Expr output = AllocateOutput(value, number);
  Copy(output, AddressOf(value), function_.BytesOf(value));
}

Expr Run::RuntimeLacks(size_t offset) {
  return RunField(function_, Scalar::kI64, offsetof(SmeltRun, struct_size)) <= offset;
}

Expr Run::CallRuntime(Scalar result, size_t offset, const std::vector<Expr>& arguments) {
  return code_.Call(result, RunField(function_, Scalar::kPointer, offset),
                    Joined({code_.Parameter(0)}, arguments));
}

void Run::PlaceInputs(Graph graph) {
  const Expr words = RunField(function_, Scalar::kPointer, offsetof(SmeltRun, plan));
  std::vector<Expr> sizes(plan_.input_sizes().size());
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = code_.Argument(Scalar::kI64, WordAt(words, i));
  function_.Bind(plan_.input_sizes(), sizes);

  const Expr inputs = RunField(function_, Scalar::kPointer, offsetof(SmeltRun, inputs));
  int64_t number = 0;
  for (Value input : graph.inputs()) {
    Expr address = code_.Argument(Scalar::kPointer, WordAt(inputs, number++));
    if (const Value fallback = input.default_value()) {
      address = Select(Equal(address, code_.Null()), AddressOf(fallback), address);
    }
    Place(input, address);
  }
}

void Run::WriteBlock(const Block& block, std::vector<Fact> facts,
                     const std::function<void()>& take_outputs) {
  function_.CheckKnown(facts);
  for (const Wave& wave : block.waves) {
    for (const Command& command : wave.commands) {
      WriteCommand(command);
      if (!IsRegion(command.node)) function_.CheckKnown(facts);  // It may have bound symbols.
    }
    device_.Flush(function_);
    ReleaseBuffers(wave.released);
  }
  take_outputs();
  ReleaseBuffers(block.released);
}

void Run::WriteTrip(const Block& body, Expr trip, const std::function<void()>& take_outputs) {
  const Expr outer = std::exchange(trip_, trip);
  WriteBlock(body, body.graph.facts(), take_outputs);
  trip_ = outer;
}

void Run::WriteCommand(const Command& command) {
  switch (command.kind) {
    case Class::kSizes:
      return;
    case Class::kReadSizes:
      return ReadSizes(command.node);
    case Class::kDraw:
      return Draw(command.node);
    case Class::kForeign:
      return command.node.part() ? CallPart(command) : CallKernel(command);
    case Class::kIf:
      return WriteIf(*this, command);
    case Class::kLoop:
      return WriteLoop(*this, command);
    default:
      return WriteStep(command);
  }
}

void Run::ReadSizes(Node node) {
  const Shape symbols = node.output().contents().value();
  const Expr address = Readable(node.input(0));
  std::vector<Expr> read(symbols.size());
  for (size_t i = 0; i < read.size(); ++i) read[i] = code_.Load(Scalar::kI64, WordAt(address, i));
  function_.Bind(symbols, read);
}

void Run::Draw(Node entropy) {
  function_.FailIf(RuntimeLacks(offsetof(SmeltRun, draw)), kOldRuntime);
  const Attribute seed = entropy.attribute("seed");
  const Expr value = code_.Local(sizeof(uint64_t));
  const Expr error =
      CallRuntime(Scalar::kPointer, offsetof(SmeltRun, draw),
                  {code_.Int(streams_++),
                   seed ? function_.Spill({code_.Int(seed.Int())}) : code_.Null(), value});
  code_.If(!Equal(error, code_.Null()), [&] { code_.Return(error); });
  PlaceLocal(entropy.output(), value);
}

int64_t Run::AddStep(const std::string& kind, Node node) {
  ++steps_by_kind_[kind];
  bundle_.AddStep(kind + "_" + std::to_string(steps_), kind, {node});
  return steps_++;
}

void Run::CallPart(const Command& command) {
  const Node part = command.node;
  std::vector<Expr> inputs;
  std::vector<Expr> sizes;
  for (Value input : part.inputs()) {
    inputs.push_back(AddressOf(input));
    sizes = Joined(sizes, function_.Emit(input.shape()));
  }
  std::vector<Expr> outputs;
  std::vector<Expr> output_bytes;
  AllocateBuffers(command);
  for (Value output : part.outputs()) {
    outputs.push_back(AddressOf(output));
    output_bytes.push_back(function_.BytesOf(output));
  }
  device_.BeginStep(function_, AddStep("part", part));

  const Expr words = function_.Spill(Joined(Joined(inputs, sizes), Joined(outputs, output_bytes)));
  const size_t first_output = inputs.size() + sizes.size();
  const Expr error =
      CallRuntime(Scalar::kPointer, offsetof(SmeltRun, run_part),
                  {code_.Int(part.part().value()), words, WordAt(words, inputs.size()),
                   WordAt(words, first_output), WordAt(words, first_output + outputs.size())});
  code_.If(!Equal(error, code_.Null()), [&] { code_.Return(error); });
}

// The words are a SmeltKernelCall, its tensors, their sizes, and its parameters.
void Run::CallKernel(const Command& command) {
  const Node node = command.node;
  SmeltString bytes{};
  const SmeltKernel& kernel = *node.kernel(&bytes);
  std::vector<int64_t> parameters((bytes.size + 7) / 8);
  std::copy_n(bytes.data, bytes.size, reinterpret_cast<char*>(parameters.data()));
  AllocateBuffers(command);

  const std::vector<Value> tensors = Joined(node.inputs(), node.outputs());
  constexpr size_t kCallWords = sizeof(SmeltKernelCall) / 8;
  constexpr size_t kTensorWords = sizeof(SmeltKernelTensor) / 8;
  size_t next = kCallWords + kTensorWords * tensors.size();
  size_t count = next + parameters.size();
  for (Value tensor : tensors) count += tensor.shape().size();
  const Expr block = code_.Local(8 * count);
  std::vector<Expr> described;
  std::vector<Expr> sizes;
  for (Value tensor : tensors) {
    described.insert(described.end(), {tensor ? AddressOf(tensor) : code_.Null(),
                                       code_.Int(std::ssize(tensor.shape())), WordAt(block, next)});
    sizes = Joined(sizes, function_.Emit(tensor.shape()));
    next += tensor.shape().size();
  }
  const size_t inputs = node.input_count();
  std::vector<Expr> words = {code_.Int(sizeof(SmeltKernelCall)),
                             code_.Parameter(0),
                             WordAt(block, kCallWords),
                             code_.Int(inputs),
                             WordAt(block, kCallWords + kTensorWords * inputs),
                             code_.Int(node.output_count()),
                             WordAt(block, next)};
  words = Joined(Joined(words, described), sizes);
  for (const int64_t word : parameters) words.push_back(code_.Int(word));
  for (size_t i = 0; i < words.size(); ++i) code_.Store(words[i], WordAt(block, i));

  device_.BeginStep(function_, AddStep("custom", node));
  const Expr error = code_.Call(Scalar::kPointer, code_.AddressOf(kernel.symbol), {block});
  code_.If(!Equal(error, code_.Null()), [&] { code_.Return(error); });
}

void Run::WriteStep(const Command& command) {
  const Step& step = command.step;
  const Expr no_step = code_.Int(Device::kNoStep);
  size_t launch = 0;
  if (step.counted) {
    const ir::Variable zero(code_.Int(0));
    count_ = device_.ToDevice(function_, zero.address(), sizeof(int64_t));
    WriteLaunch(command, step.launches[0], launch++, {}, no_step);
    function_.Bind({step.counted},
                   {code_.Load(Scalar::kI64, device_.ToHost(function_, count_, sizeof(int64_t)))});
  }
  AllocateBuffers(command);
  if (step.launches.empty()) return;
  Expr has_work = code_.Int(1, Scalar::kBool);
  for (Expr size : function_.Emit(step.runs_when_empty ? Shape() : command.node.output().shape()))
    has_work = Both(has_work, size > 0);
  Expr number = code_.Int(AddStep(step.kind, command.node));
  // The launches that are not taken get no tasks, and do not show in the profile.
  size_t kernel = step.launches.size();
  for (const Variant& variant : step.variants) {
    const Expr fits = function_.Emit(variant.size) <= variant.most;
    WriteVariant(command, variant, kernel, has_work & fits, Select(fits, number, no_step));
    has_work = has_work & !fits;
    number = Select(fits, no_step, number);
  }
  for (; launch < step.launches.size(); ++launch)
    WriteLaunch(command, step.launches[launch], launch, has_work, std::exchange(number, no_step));
}

// One of several launches runs alone, and so can be behind a branch.
void Run::WriteVariant(const Command& command, const Variant& variant, size_t& kernel,
                       Expr is_taken, Expr number) {
  const auto write = [&] {
    for (const Launch& launch : variant.launches)
      WriteLaunch(command, launch, kernel++, is_taken,
                  std::exchange(number, code_.Int(Device::kNoStep)));
  };
  if (variant.launches.size() == 1) return write();
  code_.If(is_taken, [&] {
    workspace_ = Allocate(function_.Emit(variant.workspace_bytes ? variant.workspace_bytes : 0));
    write();
    Release(workspace_);
  });
}

// Without `has_work`, the launch comes before the result's size is known.
void Run::WriteLaunch(const Command& command, const Launch& launch, size_t kernel, Expr has_work,
                      Expr number) {
  const Step& step = command.step;
  const std::string& name = command.kernels[kernel];
  const auto if_run = [&](Dim amount) {
    return Select(has_work, function_.Emit(amount), code_.Int(0));
  };
  const auto work = [&](Dim amount) {
    if (launch.is_light) return code_.Int(0);
    if (!step.variants.empty()) return if_run(amount);
    return function_.Emit(has_work.present() ? amount : 0);
  };
  const Expr whole_tasks = has_work.present() ? if_run(launch.tasks) : function_.Emit(launch.tasks);
  Expr shares = code_.Int(1);
  if (launch.most_shares > 1) {
    const Expr wanted =
        (RunField(function_, Scalar::kI64, offsetof(SmeltRun, threads)) - 1) * kTasksForEachThread;
    shares = Min(wanted / Max(whole_tasks, 1) + 1, launch.most_shares);
  }
  std::vector<Expr> closure;
  closure.reserve(launch.arguments.size());
  for (const Argument& argument : launch.arguments) closure.push_back(ValueOf(argument, shares));
  device_.Launch(function_, plan_,
                 {.kernel = name,
                  .scratch_bytes = launch.scratch_bytes,
                  .closure = std::move(closure),
                  .tasks = whole_tasks * shares,
                  .step = number,
                  .flops = work(step.flops),
                  .bytes = work(command.bytes),
                  .trip = trip_});
  kernels_.insert(name);
  if (has_work.present()) bundle_.AddCall(name, command.typical_live_bytes);
  // A step's launches run one after another.
  if (step.has_phases() || launch.may_fault()) device_.Flush(function_);
  if (launch.may_fault()) device_.CheckFault(function_, command.faults);
}

Expr Run::ValueOf(const Argument& argument, Expr shares) {
  switch (argument.kind) {
    case Argument::Kind::kTensor:
      return AddressOf(argument.value, argument.packing);
    case Argument::Kind::kSize:
      return function_.Emit(argument.size);
    case Argument::Kind::kShares:
      return shares;
    case Argument::Kind::kZeros:
      return RunField(function_, Scalar::kPointer, offsetof(SmeltRun, weights));
    case Argument::Kind::kFault:
      return device_.FaultSlot(function_);
    case Argument::Kind::kCount:
      return count_;
    case Argument::Kind::kCapacity:
      return capacities_.at(argument.value);
    case Argument::Kind::kRowsToRead:
      return RowsToRead(schedule_.output_numbers.at(argument.value));
    case Argument::Kind::kWorkspace:
      return workspace_;
  }
  return {};
}

Expr Run::Readable(Value value) {
  return device_.ToHost(function_, AddressOf(value),
                        value.byte_size().value_or(BytesOf(value.element_type())));
}

Expr Run::AddressOf(Value value, const Packing& packing) {
  if (const auto buffer = schedule_.buffer_of.find(value); buffer != schedule_.buffer_of.end())
    return buffers_[buffer->second];
  if (const auto alias = schedule_.aliases.find(value); alias != schedule_.aliases.end())
    return AddressOf(alias->second);
  if (const auto placed = addresses_.find(value); placed != addresses_.end()) return placed->second;
  if (value.producer()) return StoreContents(value);
  return Advance(RunField(function_, Scalar::kPointer, offsetof(SmeltRun, weights)),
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
  return device_.ToDevice(function_, address, value.byte_size().value());
}

void Run::PlaceLocal(Value value, Expr local) {
  Place(value, device_.ToDevice(function_, local, BytesOf(value.element_type())));
}

void Run::Place(Value value, Expr address) {
  const auto buffer = schedule_.buffer_of.find(value);
  (buffer == schedule_.buffer_of.end() ? addresses_[value] : buffers_[buffer->second]) = address;
}

void Run::AllocateBuffers(const Command& command) {
  for (BufferId id : command.allocated) {
    const auto& [memory, value, number] = schedule_.buffers[id];
    if (memory == Buffer::Memory::kArena) {
      const Expr word = WordAt(RunField(function_, Scalar::kPointer, offsetof(SmeltRun, plan)),
                               plan_.AddBuffer(value));
      const Expr arena = RunField(function_, Scalar::kPointer, offsetof(SmeltRun, arena));
      buffers_[id] = Advance(arena, code_.Load(Scalar::kI64, word));
    } else if (const auto extension = schedule_.storage.extensions.find(value);
               extension != schedule_.storage.extensions.end()) {
      const Room room = memory == Buffer::Memory::kCarried
                            ? carriers_.at(value)()
                            : ExtendInput(value, extension->second, number);
      buffers_[id] = room.address;
      capacities_[value] = room.capacity;
    } else {
      buffers_[id] = memory == Buffer::Memory::kOutput ? AllocateOutput(value, number)
                                                       : Allocate(function_.BytesOf(value));
    }
  }
}

void Run::ReleaseBuffers(const std::vector<BufferId>& buffers) {
  for (BufferId id : buffers) {
    if (schedule_.buffers[id].memory == Buffer::Memory::kHeap) Release(buffers_[id]);
  }
}

Expr Run::AllocateOutput(Value value, int64_t index) {
  const Expr address = CallRuntime(
      Scalar::kPointer, offsetof(SmeltRun, allocate_output),
      {code_.Int(index), code_.Int(value.rank()), function_.Spill(function_.Emit(value.shape()))});
  function_.FailIf(Equal(address, code_.Null()), kOutOfMemory);
  return address;
}

Run::Room Run::ExtendInput(Value value, const Extension& extension, int64_t index) {
  function_.FailIf(RuntimeLacks(offsetof(SmeltRun, extend_input)), kOldRuntime);
  const std::vector<Value> inputs = schedule_.main.graph.inputs();
  const Expr capacity = code_.Local(sizeof(int64_t));
  const Expr address =
      CallRuntime(Scalar::kPointer, offsetof(SmeltRun, extend_input),
                  {code_.Int(std::ranges::find(inputs, extension.past) - inputs.begin()),
                   code_.Int(extension.axis), code_.Int(index), code_.Int(value.rank()),
                   function_.Spill(function_.Emit(value.shape())), capacity});
  function_.FailIf(Equal(address, code_.Null()), kOutOfMemory);
  return {address, code_.Load(Scalar::kI64, capacity)};
}

Expr Run::RowsToRead(int64_t index) {
  const ir::Variable rows(code_.Int(INT64_MAX));
  code_.If(!RuntimeLacks(offsetof(SmeltRun, rows_to_read)), [&] {
    const Expr all =
        code_.Load(Scalar::kPointer, Advance(code_.Parameter(0), offsetof(SmeltRun, rows_to_read)));
    rows.Set(code_.Load(Scalar::kI64, WordAt(all, index)));
  });
  return rows.Get();
}

Expr Run::Allocate(Expr bytes) {
  const Expr address = CallRuntime(Scalar::kPointer, offsetof(SmeltRun, allocate), {bytes});
  function_.FailIf(Equal(address, code_.Null()), kOutOfMemory);
  return address;
}

void Run::Release(Expr address) { CallRuntime({}, offsetof(SmeltRun, release), {address}); }

void Run::Copy(Expr to, Expr from, Expr bytes) { device_.Copy(function_, to, from, bytes); }

}  // namespace smelt::kit
