#include "server/pipeline/job/session.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sdk/support/file.h"
#include "server/onnx/export.h"
#include "server/onnx/import.h"
#include "server/ops/infer.h"
#include "server/ops/lower.h"
#include "server/pipeline/job/failure.h"
#include "server/pipeline/job/manifest.h"
#include "server/pipeline/job/summary.h"
#include "server/pipeline/resolve/resolve.h"

namespace smelt::server {
namespace {

ImportOptions MakeImportOptions(const Job& job, const v1::JobOptions& options) {
  ImportOptions import = {
      .format = job.model_is_text ? ModelFormat::kText : ModelFormat::kBinary,
      .external_files = job.external_data,
      .opset = options.opset(),
      .dims = {options.dims().begin(), options.dims().end()},
      .separate_dims = {options.separate_dims().begin(), options.separate_dims().end()},
      .outputs = {options.outputs().begin(), options.outputs().end()},
      .freeze_initializers = options.freeze_initializers(),
  };
  for (const auto& [input, shape] : options.shapes()) {
    import.shapes[input].assign(shape.sizes().begin(), shape.sizes().end());
  }
  return import;
}

HostSettings MakeHostSettings(const JobSetup& setup, const LoadedBackend* backend) {
  const v1::JobOptions& options = setup.options;
  HostSettings settings = {.level = options.pipeline().level() - v1::O0,
                           .train = options.pipeline().mode() == v1::TRAIN,
                           .max_folded_bytes = setup.job.limits.max_folded_bytes,
                           .backend = backend};
  if (backend == nullptr) return settings;
  settings.target = setup.job.target;
  if (options.precision() != v1::PRECISION_UNSPECIFIED) {
    settings.precision = absl::AsciiStrToLower(v1::Precision_Name(options.precision()));
  }
  for (const auto& [key, value] : options.options()) {
    settings.backend_options[key.substr(backend->name.size() + 1)] = value;
  }
  return settings;
}

absl::Status CheckLimits(const Model& model, const JobLimits& limits) {
  const std::vector<Node*> nodes = AllNodes(model.graph());
  if (limits.max_nodes > 0 && std::ssize(nodes) > limits.max_nodes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the model has ", nodes.size(), " nodes; this server's limit is ", limits.max_nodes));
  }
  for (const Node* node : nodes) {
    int64_t depth = 0;
    while ((node = node->graph()->parent()) != nullptr) ++depth;
    if (limits.max_nesting > 0 && depth > limits.max_nesting) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the model nests subgraphs deeper than this server's limit of ", limits.max_nesting));
    }
  }
  return absl::OkStatus();
}

// Creates its file when the first bytes arrive.
ByteSink FileSink(std::string path, std::optional<File>& file) {
  return [path = std::move(path), &file](std::string_view bytes) -> absl::Status {
    if (!file) {
      ABSL_ASSIGN_OR_RETURN(file, File::Open(path, O_WRONLY | O_CREAT | O_TRUNC));
    }
    return Blame(v1::Failure::INTERNAL, file->Write(bytes));
  };
}

}  // namespace

bool JobSetup::compiles() const { return job.target != kOnnxTarget; }

JobSession::JobSession(const JobSetup& setup, JobResult& result)
    : setup_(setup),
      journal_(setup.job, result),
      backend_(setup.compiles() ? setup.plugins.FindBackend(BackendOf(setup.job.target))
                                : nullptr) {}

absl::Status JobSession::Simplify(std::optional<size_t> halt_after) {
  ABSL_RETURN_IF_ERROR(
      journal_.Step("import", [&] { return Blame(v1::Failure::INVALID_MODEL, Import()); }));
  *journal_.report().mutable_before() = Summarize(*model_);
  host_.emplace(setup_.plugins, *model_, MakeHostSettings(setup_, backend_));
  passes_.emplace(setup_.options, setup_.plugins, *model_, *host_, journal_);
  if (halt_after) passes_->HaltAfter(*halt_after);
  ABSL_RETURN_IF_ERROR(passes_->RunIrStages());
  *journal_.report().mutable_after() = Summarize(*model_);
  return absl::OkStatus();
}

absl::Status JobSession::Import() {
  ABSL_ASSIGN_OR_RETURN(
      ImportedModel imported,
      ImportModel(setup_.job.model_path, MakeImportOptions(setup_.job, setup_.options)));
  model_ = std::move(imported.model);
  for (const std::string& warning : imported.warnings) journal_.Warn(warning);
  ABSL_RETURN_IF_ERROR(CheckLimits(*model_, setup_.job.limits));

  const auto overridable = std::ranges::count_if(model_->graph().inputs(), [](const Value* input) {
    return input->default_value() != nullptr && !input->uses().empty();
  });
  if (overridable > 0 && setup_.options.pipeline().mode() == v1::INFER) {
    journal_.Warn(absl::StrCat(overridable,
                               overridable == 1 ? " initializer is" : " initializers are",
                               " also listed as input, and so cannot be folded; if callers never "
                               "override initializers, use --freeze-initializers"));
  }
  return InferModel(setup_.plugins.ops(), *model_);
}

absl::Status JobSession::Lower() {
  ABSL_RETURN_IF_ERROR(journal_.Step("lower", [&] { return LowerOperators(); }, backend_->plugin));
  return passes_->RunBackendStages();
}

absl::Status JobSession::LowerOperators() {
  absl::Status backend_status;
  std::map<std::string, std::string> refusals;  // the first reason for each operator
  const LoweringOptions options = {
      .keeps_whole =
          [&](const Node& node) {
            const absl::StatusOr<bool> keeps = host_->KeepsWhole(node);
            backend_status.Update(keeps.status());
            return keeps.value_or(false);
          },
      .refuses =
          [&](const Node& node) {
            const absl::Status status = host_->Supports(node);
            if (absl::IsUnimplemented(status)) {
              refusals.try_emplace(node.QualifiedType(), status.message());
            } else {
              backend_status.Update(status);
            }
            return !status.ok();
          },
  };
  absl::StatusOr<std::vector<UnsupportedOperator>> unsupported =
      LowerModel(setup_.plugins.ops(), *model_, options);
  if (!backend_status.ok()) return BackendFailure(backend_status);
  if (!unsupported.ok()) {
    return Blame(absl::IsUnimplemented(unsupported.status()) ? v1::Failure::UNSUPPORTED
                                                             : v1::Failure::INVALID_MODEL,
                 unsupported.status());
  }
  if (unsupported->empty()) return absl::OkStatus();

  v1::Failure failure;
  failure.set_kind(v1::Failure::UNSUPPORTED);
  for (UnsupportedOperator& op : *unsupported) {
    if (op.reason.empty()) op.reason = refusals[op.op_type];
    v1::UnsupportedOperator& entry = *failure.add_unsupported();
    entry.set_type(AsUtf8(op.op_type));
    entry.set_nodes(op.count);
    entry.set_first_node(AsUtf8(op.first_node));
    entry.set_reason(AsUtf8(op.reason));
  }
  failure.set_message(AsUtf8(Describe(*unsupported)));
  return ToStatus(failure);
}

absl::Status JobSession::BackendFailure(const absl::Status& status) const {
  v1::Failure failure =
      ToFailure(absl::IsUnimplemented(status)
                    ? Blame(v1::Failure::UNSUPPORTED, status)
                    : Blame(v1::Failure::PLUGIN_FAILED, status,
                            absl::StrCat("the backend ", backend_->name, " failed: ")));
  failure.set_plugin(backend_->plugin);
  return ToStatus(failure);
}

absl::StatusOr<std::vector<std::string>> JobSession::WriteResult() {
  absl::StatusOr<std::vector<std::string>> files;
  const auto compile = [&] { return (files = Compile()).status(); };
  const auto write = [&] { return (files = Export(setup_.job.output_name)).status(); };
  ABSL_RETURN_IF_ERROR(backend_ != nullptr ? journal_.Step("compile", compile, backend_->plugin)
                                           : journal_.Step("export", write));
  return files;
}

absl::StatusOr<std::vector<std::string>> JobSession::Export(const std::string& path) {
  const std::string data_path = absl::StrCat(path, ".data");
  const std::string folder = absl::StrCat(setup_.job.output_dir, "/");
  // A model that is being compiled may hold operators that its opset lacks.
  const ExportOptions options = {.data_location = data_path.substr(data_path.rfind('/') + 1),
                                 .canonical = setup_.compiles()};
  std::optional<File> model_file;
  std::optional<File> data_file;
  ABSL_RETURN_IF_ERROR(Blame(v1::Failure::UNSUPPORTED,
                             ExportModel(*model_, options, FileSink(folder + path, model_file),
                                         FileSink(folder + data_path, data_file))
                                 .status()));
  return data_file ? std::vector{path, data_path} : std::vector{path};
}

absl::StatusOr<std::vector<std::string>> JobSession::Compile() {
  const absl::StatusOr<CompiledBundle> bundle = host_->Compile(setup_.job.output_dir);
  if (!bundle.ok()) return BackendFailure(bundle.status());
  for (const std::string& warning : bundle->warnings) journal_.Warn(warning);
  ABSL_RETURN_IF_ERROR(WriteFile(absl::StrCat(setup_.job.output_dir, "/", kManifestFile),
                                 MakeManifest(model_->graph(), *bundle, setup_.job.model_sha256)));

  v1::BundleSummary& summary = *journal_.report().mutable_bundle();
  summary.set_target(AsUtf8(bundle->target));
  for (const auto& [name, value] : bundle->figures) {
    (*summary.mutable_figures())[AsUtf8(name)] = value;
  }
  for (const CompiledBundle::Step& step : bundle->steps) {
    v1::BundleStep& entry = *summary.add_steps();
    entry.set_name(AsUtf8(step.name));
    entry.set_kind(AsUtf8(step.kind));
    for (const std::string& node : step.nodes) entry.add_nodes(AsUtf8(node));
  }
  std::vector<std::string> files = {kManifestFile};
  for (const auto& [name, bytes] : bundle->file_bytes) {
    (*summary.mutable_file_bytes())[AsUtf8(name)] = bytes;
    files.push_back(name);
  }
  return files;
}

}  // namespace smelt::server
