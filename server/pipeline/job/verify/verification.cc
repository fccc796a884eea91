#include "server/pipeline/job/verify/verification.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/onnx/import.h"
#include "server/ops/evaluate.h"
#include "server/ops/infer.h"
#include "server/pipeline/job/failure.h"
#include "server/pipeline/job/reproducer.h"
#include "server/pipeline/job/verify/bundle_runner.h"
#include "server/pipeline/job/verify/comparison.h"
#include "server/pipeline/job/verify/trials.h"

namespace smelt::server {
namespace {

// The graph at one moment of the job.
struct Moment {
  size_t runs;  // of passes, until then
  bool lowered;
};

class Verifier {
 public:
  Verifier(const JobSetup& setup, JobSession& session, JobResult& result)
      : setup_(setup),
        session_(session),
        result_(result),
        report_(*result.report.mutable_verification()),
        original_(setup, discarded_) {}

  absl::Status Run() {
    const v1::Verification& request = setup_.options.verify();
    ABSL_RETURN_IF_ERROR(original_.Simplify(0));
    const Graph& graph = original_.model().graph();
    report_.set_tolerance(request.has_tolerance()
                              ? request.tolerance()
                              : DefaultTolerance(graph, setup_.options.precision()));
    for (const Node* node : graph.nodes()) {
      if (node->HasUses() && !ops().IsPure(*node)) {
        return NotVerified(absl::StrCat(node->Describe(), " is random or has no definition"));
      }
    }
    absl::StatusOr<std::vector<Trial>> trials = MakeTrials(ops(), original_.model(), request);
    if (absl::IsUnimplemented(trials.status())) return NotVerified(trials.status().message());
    ABSL_RETURN_IF_ERROR(Blame(v1::Failure::INVALID_OPTIONS, trials.status(), "cannot verify: "));
    trials_ = *std::move(trials);

    absl::StatusOr<Runner> runner =
        setup_.compiles() ? LoadBundleRunner(setup_.job.output_dir, session_.model().graph())
                          : LoadWrittenModel();
    if (absl::IsUnimplemented(runner.status())) {
      ABSL_RETURN_IF_ERROR(NotVerified(
          absl::StrCat("only the graph that the backend got was compared, not its bundle: ",
                       runner.status().message())));
      runner = Evaluating(session_.model());
    }
    const absl::Status verdict =
        runner.ok() ? CompareOnTrials(*runner, trials_, graph, report_) : runner.status();
    if (absl::IsUnimplemented(verdict)) return NotVerified(verdict.message());
    return verdict.ok() ? verdict : Bisect(verdict.message());
  }

 private:
  const OpRegistry& ops() const { return setup_.plugins.ops(); }

  absl::Status NotVerified(std::string_view why) {
    report_.set_not_verified(AsUtf8(why));
    return absl::OkStatus();
  }

  Runner Evaluating(const Model& model) const {
    return [this, &model](std::span<const Tensor> inputs) {
      return EvaluateGraph(ops(), model.graph(), inputs);
    };
  }

  // Reading the file back puts the export under test too.
  absl::StatusOr<Runner> LoadWrittenModel() {
    ImportOptions options;
    for (const std::string& file : result_.files) {
      options.external_files[file] = absl::StrCat(setup_.job.output_dir, "/", file);
    }
    ABSL_ASSIGN_OR_RETURN(ImportedModel imported,
                          ImportModel(options.external_files[setup_.job.output_name], options));
    written_ = std::move(imported.model);
    ABSL_RETURN_IF_ERROR(InferModel(ops(), *written_));
    return Evaluating(*written_);
  }

  std::vector<Moment> MomentsAfterChanges() const {
    const std::vector<PassRun>& runs = session_.passes()->runs();
    std::vector<Moment> moments;
    bool lowered = false;
    for (size_t i = 0; i <= runs.size(); ++i) {
      if (setup_.compiles() && !lowered && (i == runs.size() || runs[i].loaded->is_backend_pass)) {
        moments.push_back({i, lowered = true});
      }
      if (i < runs.size() && runs[i].changed) moments.push_back({i + 1, lowered});
    }
    return moments;
  }

  absl::StatusOr<bool> MatchesAt(Moment moment) {
    JobResult discarded;
    JobSession replay(setup_, discarded);
    ABSL_RETURN_IF_ERROR(replay.Simplify(moment.runs));
    if (moment.lowered) {
      ABSL_RETURN_IF_ERROR(replay.Lower());
    }
    v1::VerificationReport errors;
    errors.set_tolerance(report_.tolerance());
    return CompareOnTrials(Evaluating(replay.model()), trials_, original_.model().graph(), errors)
        .ok();
  }

  absl::Status Bisect(std::string_view mismatch) {
    const std::vector<Moment> moments = MomentsAfterChanges();
    size_t first_bad = moments.size();
    for (size_t good = 0; good < first_bad;) {
      const size_t middle = (good + first_bad) / 2;
      ABSL_ASSIGN_OR_RETURN(const bool matches, MatchesAt(moments[middle]));
      if (matches) {
        good = middle + 1;
      } else {
        first_bad = middle;
      }
    }

    v1::Failure failure;
    failure.set_kind(v1::Failure::MISMATCH);
    std::string culprit = setup_.compiles() ? "the backend" : "the export";
    if (first_bad < moments.size()) {
      const Moment moment = moments[first_bad];
      const auto runs = std::span(session_.passes()->runs()).first(moment.runs);
      if (moment.lowered && (runs.empty() || !runs.back().loaded->is_backend_pass)) {
        culprit = "lowering to primitives";
      } else {
        failure.set_pass(runs.back().full_name);
        failure.set_plugin(runs.back().loaded->plugin);
        culprit = absl::StrCat("the pass ", failure.pass(), " of the plugin ", failure.plugin());
        WriteReproducer(setup_, runs, result_);
      }
    }
    failure.set_message(
        AsUtf8(absl::StrCat(mismatch, "; the first step to change it is ", culprit)));
    return ToStatus(failure);
  }

  const JobSetup& setup_;
  JobSession& session_;
  JobResult& result_;
  v1::VerificationReport& report_;

  JobResult discarded_;
  JobSession original_;
  std::unique_ptr<Model> written_;
  std::vector<Trial> trials_;
};

}  // namespace

absl::Status VerifyResult(const JobSetup& setup, JobSession& session, JobResult& result) {
  return Verifier(setup, session, result).Run();
}

}  // namespace smelt::server
