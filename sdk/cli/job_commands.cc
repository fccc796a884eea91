// `smelt optimize` and `smelt compile`.

#include <cstdio>
#include <memory>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/measure_flags.h"
#include "sdk/cli/option_flags.h"
#include "sdk/cli/outcome_flags.h"
#include "sdk/cli/replay.h"
#include "sdk/cli/report.h"
#include "sdk/cli/server_flags.h"

namespace smelt::cli {
namespace {

class JobCommand {
 public:
  // An empty target means `optimize`.
  explicit JobCommand(std::string target)
      : target_(std::move(target)), compiles_(!target_.empty()) {}

  std::vector<Flag> Flags() {
    std::vector<Flag> flags = {
        {"MODEL", "", &job_.model,
         "A .onnx file, with or without external data, or a .onnxtxt file"},
        {"-o,--output", compiles_ ? "BUNDLE" : "OUT.onnx", &job_.output, "Where the result goes"}};
    if (compiles_) {
      flags.push_back({"--target", "BACKEND[:ARCH]", &target_,
                       "As in cpu:x86-64-v3; cpu, the default, is this machine's processor"});
      flags.push_back({"--fallback", "BACKEND[:ARCH]", &options_.fallbacks,
                       "Takes the operators that the target's backend lacks"});
    } else {
      flags.push_back({"--opset", "N", &options_.opset, "Convert to this opset first"});
    }
    flags.push_back({"--no-cache", "", &job_.no_cache, "Run even if the result is cached"});
    flags.push_back({"--detach", "", &detach_, "Leave the job to the server, and print its id"});
    options_.AddTo(flags);
    if (compiles_) measure_.AddTo(flags);
    AddGroup(flags, "Reports", outcome_.Flags());
    AddGroup(flags, "Reports",
             {{"--print-pipeline", "", &print_pipeline_, "Print what would run, and stop"}});
    server_.AddTo(flags);
    return flags;
  }

  absl::Status Run() {
    ABSL_RETURN_IF_ERROR(CheckUsage());
    ABSL_ASSIGN_OR_RETURN(job_.options, options_.ToOptions());
    ABSL_ASSIGN_OR_RETURN(job_.measure, measure_.ToOptions());
    return server_.WithClient([this](Client& client) {
      if (print_pipeline_) return PrintPipeline(client);
      return detach_ ? Detach(client) : RunJob(client);
    });
  }

 private:
  absl::Status CheckUsage() const {
    if (compiles_ && target_.empty()) return UsageError("--target needs a backend");
    if (print_pipeline_) return absl::OkStatus();
    if (job_.model.empty()) return UsageError("MODEL is required");
    if (detach_) {
      if (!server_.is_remote()) return UsageError("--detach needs --server");
      if (outcome_.report_file.empty() && outcome_.debug_dir.empty()) return absl::OkStatus();
      return UsageError("with --detach, give --report and --debug-dir to `smelt jobs fetch`");
    }
    if (job_.output.empty()) return UsageError("-o is required: it says where the result goes");
    if (outcome_.debug_dir.empty() &&
        !(options_.dump_before.empty() && options_.dump_after.empty())) {
      return UsageError("dumps need --debug-dir");
    }
    return outcome_.Check(job_.output);
  }

  absl::Status PrintPipeline(Client& client) const {
    ABSL_ASSIGN_OR_RETURN(const v1::JobOptions resolved, client.Resolve(job_.options, target_));
    std::string text;
    if (!google::protobuf::TextFormat::PrintToString(resolved.pipeline(), &text)) {
      return absl::InternalError("cannot print the pipeline");
    }
    Print(text);
    return absl::OkStatus();
  }

  absl::Status Detach(Client& client) const {
    v1::Job submitted;
    const JobOutcome outcome = outcome_.Follow(job_, [&](const Job& job) {
      auto answer = compiles_ ? client.SubmitCompile(job, target_) : client.SubmitOptimize(job);
      if (answer.ok()) submitted = *answer;
      return JobOutcome{answer.status()};
    });
    if (!outcome.status.ok()) return Finish(outcome);
    submitted.clear_result();
    if (outcome_.json) return PrintJson(submitted);
    Print(submitted.id() + "\n");
    if (outcome_.quiet) return absl::OkStatus();
    const std::string usual = compiles_ ? "BUNDLE" : "OUT.onnx";
    std::fprintf(stderr, "smelt: nothing is written yet; for that, `smelt jobs fetch %s -o %s`\n",
                 submitted.id().c_str(),
                 Printable(job_.output.empty() ? usual : job_.output).c_str());
    return absl::OkStatus();
  }

  absl::Status RunJob(Client& client) {
    job_.options.set_detailed_report(compiles_ && outcome_.wants_page());
    return Finish(outcome_.Follow(job_, [&](const Job& job) {
      return compiles_ ? client.Compile(job, target_) : client.Optimize(job);
    }));
  }

  absl::Status Finish(const JobOutcome& outcome) const {
    const std::string title =
        absl::StrCat(compiles_ ? "Compiled " : "Optimized ", job_.model, " into ", job_.output);
    absl::Status shown = outcome_.Show(outcome, title, job_.model);
    return outcome.status.ok() ? shown : Explain(outcome);
  }

  // Says where, what, and what to do.
  absl::Status Explain(const JobOutcome& outcome) const {
    std::string text = compiles_ ? absl::StrCat("cannot compile ", job_.model, " for ", target_)
                                 : absl::StrCat("cannot optimize ", job_.model);
    absl::StrAppend(&text, ": ", outcome.status.message());
    if (std::ranges::count(outcome.debug_files, "reproducer/pipeline.txtpb") > 0) {
      text += outcome_.debug_dir.empty()
                  ? "\nWith --debug-dir DIR, a reproducer is saved."
                  : "\nTo reproduce it:\n  " +
                        NoteReplayCommand(outcome_.debug_dir, target_, options_, server_);
    }
    if (server_.is_remote() && !outcome.job_id.empty()) {
      absl::StrAppend(&text, "\nThe server's log and `smelt jobs` know this job as ",
                      outcome.job_id, ".");
    }
    return {outcome.status.code(), text};
  }

  std::string target_;
  const bool compiles_;
  Job job_;
  OptionFlags options_;
  ServerFlags server_;
  MeasureFlags measure_;
  OutcomeFlags outcome_;
  bool detach_ = false;
  bool print_pipeline_ = false;
};

Command WithJob(Command command, std::string target) {
  auto job = std::make_shared<JobCommand>(std::move(target));
  command.flags = job->Flags();
  command.run = [job] { return job->Run(); };
  return command;
}

}  // namespace

Command OptimizeCommand() {
  return WithJob({.name = "optimize",
                  .summary = "Rewrite a model into a smaller, faster ONNX model",
                  .examples = "  smelt optimize model.onnx -o smaller.onnx --verify\n"
                              "  smelt optimize model.onnx -o int8.onnx --precision int8\n"
                              "  smelt optimize model.onnx -o fixed.onnx --dim batch=1 -O1"},
                 "");
}

Command CompileCommand() {
  return WithJob({.name = "compile",
                  .summary = "Compile a model into a bundle of native code",
                  .examples = "  smelt compile model.onnx -o bundle\n"
                              "  smelt compile model.onnx -o bundle --target cpu:aarch64 "
                              "--server smelt.internal:7433"},
                 "cpu");
}

}  // namespace smelt::cli
