// Owning C++ wrappers over "smelt/runtime.h". Failures throw smelt::rt::Error.
//
//   smelt::rt::Bundle bundle("model.smelt");
//   smelt::rt::Context context(bundle);
//   const DLTensor* inputs[] = {&ids, &mask};
//   std::vector<smelt::rt::Output> outputs = context.Run(inputs);
#ifndef SMELT_RUNTIME_CPP_H_
#define SMELT_RUNTIME_CPP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "smelt/runtime.h"

namespace smelt::rt {

class Error : public std::runtime_error {
 public:
  Error(SmeltRtStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  SmeltRtStatus status() const { return status_; }

 private:
  SmeltRtStatus status_;
};

namespace internal {

inline void Check(SmeltRtStatus status) {
  if (status != SMELT_RT_OK) throw Error(status, smelt_rt_last_error());
}

struct Free {
  void operator()(SmeltRtBundle* bundle) const { smelt_rt_bundle_free(bundle); }
  void operator()(SmeltRtContext* context) const { smelt_rt_context_free(context); }
  void operator()(SmeltRtSequence* sequence) const { smelt_rt_sequence_free(sequence); }
  void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
};

}  // namespace internal

using Output = std::unique_ptr<DLManagedTensorVersioned, internal::Free>;

// Any number of threads may share one.
class Bundle {
 public:
  explicit Bundle(const std::string& path) {
    SmeltRtBundle* bundle = nullptr;
    internal::Check(smelt_rt_bundle_load(path.c_str(), &bundle));
    bundle_.reset(bundle);
  }

  const SmeltRtBundle* get() const { return bundle_.get(); }
  const char* target() const { return info().target; }
  bool is_decoder() const { return info().is_decoder != 0; }
  // 0 if the graph sets no limit.
  int64_t token_limit() const { return info().token_limit; }

  std::span<const SmeltRtTensorInfo* const> inputs() const {
    return {info().inputs, static_cast<size_t>(info().input_count)};
  }
  std::span<const SmeltRtTensorInfo* const> outputs() const {
    return {info().outputs, static_cast<size_t>(info().output_count)};
  }
  std::span<const SmeltRtStepInfo* const> steps() const {
    return {info().steps, static_cast<size_t>(info().step_count)};
  }

 private:
  const SmeltRtBundleInfo& info() const { return *smelt_rt_bundle_info(get()); }

  std::unique_ptr<SmeltRtBundle, internal::Free> bundle_;
};

struct RunOptions {
  bool profile = false;
  void* stream = nullptr;
  std::optional<uint64_t> seed;
  bool returns_early = false;

  // Refers to this object.
  SmeltRtRunOptions ToC() const {
    return {sizeof(SmeltRtRunOptions),
            profile,
            stream,
            seed ? &*seed : nullptr,
            nullptr,
            nullptr,
            nullptr,
            returns_early};
  }
};

// For one thread at a time.
class Context {
 public:
  explicit Context(const Bundle& bundle, int64_t threads = 0, bool borrows_threads = false)
      : output_count_(bundle.outputs().size()) {
    const SmeltRtContextOptions options{sizeof options, threads, borrows_threads};
    SmeltRtContext* context = nullptr;
    internal::Check(smelt_rt_context_create(bundle.get(), &options, &context));
    context_.reset(context);
  }

  SmeltRtContext* get() const { return context_.get(); }
  int64_t threads() const { return smelt_rt_context_threads(context_.get()); }

  // `inputs` follow Bundle::inputs(); null leaves out an optional one.
  std::vector<Output> Run(std::span<const DLTensor* const> inputs, RunOptions how = {}) {
    return RunWith(inputs, how.ToC());
  }
  // For the options that lend threads and memory.
  std::vector<Output> RunWith(std::span<const DLTensor* const> inputs,
                              const SmeltRtRunOptions& options) {
    std::vector<DLManagedTensorVersioned*> outputs(output_count_);
    internal::Check(smelt_rt_run(context_.get(), &options, inputs.data(), std::ssize(inputs),
                                 outputs.data(), std::ssize(outputs)));
    return std::vector<Output>(outputs.begin(), outputs.end());
  }

  // Of the last run; null unless that was profiled.
  const SmeltRtStepProfile* step_profile(int64_t step) const {
    return smelt_rt_step_profile(context_.get(), step);
  }

 private:
  std::unique_ptr<SmeltRtContext, internal::Free> context_;
  size_t output_count_;
};

struct SequenceOptions {
  std::span<const DLTensor* const> inputs;  // Empty, or as for Context::Run.
  std::span<const SmeltRtStatePair> pairs;
  int64_t token_limit = 0;
};

// A decoder's cache, or a streaming model's state. For one thread at a time.
class Sequence {
 public:
  explicit Sequence(const Bundle& bundle, const SequenceOptions& how = {})
      : output_count_(bundle.outputs().size()) {
    const SmeltRtSequenceOptions options{sizeof options,         how.inputs.data(),
                                         std::ssize(how.inputs), how.pairs.data(),
                                         std::ssize(how.pairs),  how.token_limit};
    SmeltRtSequence* sequence = nullptr;
    internal::Check(smelt_rt_sequence_create(bundle.get(), &options, &sequence));
    sequence_.reset(sequence);
  }

  int64_t length() const { return smelt_rt_sequence_length(sequence_.get()); }

  // The last token's logits, as float32[vocabulary].
  Output Append(Context& context, std::span<const int64_t> tokens, RunOptions how = {}) {
    const SmeltRtRunOptions options = how.ToC();
    DLManagedTensorVersioned* logits = nullptr;
    internal::Check(smelt_rt_sequence_append(sequence_.get(), context.get(), &options,
                                             tokens.data(), std::ssize(tokens), &logits));
    return Output(logits);
  }

  // For a model that takes no tokens. The inputs and the outputs that are state are null.
  std::vector<Output> Run(Context& context, std::span<const DLTensor* const> inputs,
                          RunOptions how = {}) {
    const SmeltRtRunOptions options = how.ToC();
    std::vector<DLManagedTensorVersioned*> outputs(output_count_);
    internal::Check(smelt_rt_sequence_run(sequence_.get(), context.get(), &options, inputs.data(),
                                          std::ssize(inputs), outputs.data(), std::ssize(outputs)));
    return std::vector<Output>(outputs.begin(), outputs.end());
  }

  void Truncate(int64_t length) {
    internal::Check(smelt_rt_sequence_truncate(sequence_.get(), length));
  }

  Sequence Fork() const {
    SmeltRtSequence* fork = nullptr;
    internal::Check(smelt_rt_sequence_fork(sequence_.get(), &fork));
    return {fork, output_count_};
  }

 private:
  Sequence(SmeltRtSequence* sequence, size_t output_count)
      : sequence_(sequence), output_count_(output_count) {}

  std::unique_ptr<SmeltRtSequence, internal::Free> sequence_;
  size_t output_count_;
};

}  // namespace smelt::rt

#endif  // SMELT_RUNTIME_CPP_H_
