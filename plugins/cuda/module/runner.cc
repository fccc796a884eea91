#include "plugins/cuda/module/runner.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace smelt::cuda {
namespace {

constexpr size_t kMostMemos = 64;
constexpr const char* kWithoutGraphs =
    "kernels are launched one by one, since a CUDA graph failed: ";

Graphs WantedGraphs() {
  const char* value = std::getenv("SMELT_CUDA_GRAPHS");
  if (value == nullptr) return Graphs::kBuilt;
  if (std::string_view(value) == "0") return Graphs::kNone;
  return std::string_view(value) == "capture" ? Graphs::kCaptured : Graphs::kBuilt;
}

}  // namespace

Runner::Runner(const Program& program)
    : program_(program),
      graphs_(WantedGraphs()),
      queue_(program),
      workplace_{Faults(program, queue_)} {
  const Description& description = program.description();
  workplace_.inputs.resize(description.inputs.size());
  workplace_.outputs.resize(description.output_element_bytes.size());
}

// The last run may have returned early.
Runner::~Runner() { Driver::Get().cuStreamSynchronize.unchecked(queue_.stream()); }

void Runner::Run(const SmeltRun& run) {
  const bool waits = !HasModes(run) || run.may_return_early == 0;
  try {
    Memo& memo = MemoFor(run);
    workplace_.faults.BeginRun(waits);
    queue_.WaitFor(static_cast<CUstream>(run.stream));
    queue_.set_grows_ahead(IsInSequence(run));
    queue_.Reserve(workplace_.arena, memo.plan.arena_bytes);
    CopyInputs(run);
    IsInSequence(run) ? ComputeInSequence(run, memo) : Compute(run, memo);
    if (run.begin_step != nullptr) {
      queue_.Finish();
      run.begin_step(&run, -1, 0, 0);
    }
    CopyOutputs(run, memo);
    if (waits) return workplace_.faults.Check();
    workplace_.faults.EndEarly();
    queue_.MakeWait(static_cast<CUstream>(run.stream));
  } catch (...) {
    // The caller is about to free what queued copies refer to.
    Driver::Get().cuStreamSynchronize.unchecked(queue_.stream());
    workplace_.faults.Forget();
    throw;
  }
}

Runner::Memo& Runner::MemoFor(const SmeltRun& run) {
  std::vector<int64_t> key = {IsInSequence(run) ? 1 : 0};
  const int64_t* dims = run.input_dims;
  const void* const* data = run.inputs;
  for (const Description::Input& input : program_.description().inputs) {
    key.push_back(*data++ != nullptr ? 1 : 0);
    key.insert(key.end(), dims, dims + input.rank);
    dims += input.rank;
  }
  if (const auto known = std::ranges::find(memos_, key, &Memo::key); known != memos_.end()) {
    memos_.splice(memos_.begin(), memos_, known);
  } else {
    memos_.push_front({std::move(key), program_.PlanFor(run.input_dims)});
    if (memos_.size() > kMostMemos) memos_.pop_back();
  }
  return memos_.front();
}

void Runner::CopyInputs(const SmeltRun& run) {
  for (size_t i = 0; i < workplace_.inputs.size(); ++i) {
    const bool may_be_kept = IsInSequence(run) && program_.description().inputs[i].is_extended;
    if (run.inputs[i] != nullptr && !may_be_kept) BringInput(program_, queue_, workplace_, run, i);
  }
}

// Another thread that waits for the whole GPU spoils a capture. A real fault shows again without.
void Runner::TryToCapture(const SmeltRun& run, Memo& memo) {
  try {
    Traversal traversal(program_, queue_, workplace_, run);
    Keep(queue_.Capture([&] { traversal.Run(memo.plan); }), memo);
  } catch (const std::runtime_error& error) {
    StepDown(error.what());
  }
}

void Runner::Keep(Replay replay, Memo& memo) {
  if (!replay.failure().empty()) return StepDown(replay.failure());
  memo.replay = std::move(replay);
}

void Runner::StepDown(const std::string& why) {
  const bool captured = graphs_ == Graphs::kCaptured;
  Warn((captured ? "CUDA graphs are built, since a capture failed: " : kWithoutGraphs) + why);
  graphs_ = captured ? Graphs::kBuilt : Graphs::kNone;
}

void Runner::Compute(const SmeltRun& run, Memo& memo) {
  const bool repeats = memo.repeatable_at == queue_.growths() && run.begin_step == nullptr;
  if (repeats && !memo.replay && graphs_ == Graphs::kCaptured) TryToCapture(run, memo);
  if (repeats && memo.replay) return memo.replay->Run();

  Traversal traversal(program_, queue_, workplace_, run);
  memo.replay.reset();
  const auto traverse = [&] { traversal.Run(memo.plan); };
  if (repeats && graphs_ == Graphs::kBuilt) {
    Keep(queue_.Record(traverse), memo);
  } else {
    traverse();
  }
  memo.output_shapes = traversal.output_shapes();
  memo.repeatable_at = traversal.is_repeatable() ? queue_.growths() : -1;
}

void Runner::ComputeInSequence(const SmeltRun& run, Memo& memo) {
  Traversal traversal(program_, queue_, workplace_, run);
  if (graphs_ == Graphs::kNone || !edited_.failure().empty()) {
    traversal.Run(memo.plan);
  } else {
    queue_.Collect(edited_, [&] { traversal.Run(memo.plan); });
    if (!edited_.failure().empty()) Warn(kWithoutGraphs + edited_.failure());
  }
  memo.output_shapes = traversal.output_shapes();
}

void Runner::CopyOutputs(const SmeltRun& run, const Memo& memo) {
  for (int64_t i = 0; i < std::ssize(memo.output_shapes); ++i) {
    if (!memo.output_shapes[i]) continue;
    const std::vector<int64_t>& shape = *memo.output_shapes[i];
    auto* output =
        static_cast<char*>(run.allocate_output(&run, i, std::ssize(shape), shape.data()));
    if (output == nullptr) throw std::runtime_error("out of memory");
    const int64_t element_bytes = program_.description().output_element_bytes[i];
    const int64_t bytes = TensorBytes(shape, element_bytes);
    const int64_t row = shape.empty() ? bytes : shape.back() * element_bytes;
    const int64_t unread = IsInSequence(run) && bytes > 0
                               ? std::max<int64_t>(bytes / row - run.rows_to_read[i], 0) * row
                               : 0;
    queue_.Copy(output + unread, static_cast<char*>(workplace_.outputs[i].memory.get()) + unread,
                bytes - unread);
  }
}

}  // namespace smelt::cuda
