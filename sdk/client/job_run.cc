#include "sdk/client/job_run.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sdk/client/model_destination.h"
#include "sdk/client/target.h"

namespace smelt {
namespace {

// Sending this much costs less than asking whether the server has it.
constexpr int64_t kInlineBytes = 64 << 10;
// How often a job starts over because a blob was evicted or damaged.
constexpr int kAttempts = 5;

// Calls `use` with the one request that `any` holds.
template <typename Use>
auto WithRequest(v1::SubmitJobRequest& any, const Use& use) {
  if (any.has_optimize()) return use(*any.mutable_optimize());
  return any.has_compile() ? use(*any.mutable_compile()) : use(*any.mutable_inspect());
}

template <typename Message>
bool IsUtf8(const Message& message) {
  return Message().ParseFromString(message.SerializeAsString());
}

absl::Status StatusOf(const v1::Job& job) {
  return {static_cast<absl::StatusCode>(job.error().code()), job.error().message()};
}

// Whether the same request may well succeed.
bool EndedByChance(const v1::Job& job) {
  return job.state() == v1::Job::LOST || job.state() == v1::Job::ABANDONED ||
         absl::IsUnavailable(StatusOf(job));
}

}  // namespace

absl::StatusOr<v1::Job> AwaitJob(Connection& connection, Retrier& retry, const std::string& id,
                                 const Connection::JobSink& on_change) {
  v1::Job last;
  ABSL_RETURN_IF_ERROR(retry([&] {
    return connection.WatchJob(id, [&](v1::Job& job) {
      on_change(job);
      last.Swap(&job);
    });
  }));
  return last;
}

absl::Status JobRun::Run(v1::SubmitJobRequest request, const ModelFiles& files,
                         const Landing& landing) {
  return WithInputs(request, files, [&] {
    v1::JobResult result;
    absl::Status status = RunToEnd(request, result);
    if (connection_.options().stop.stop_requested() && !connection_.is_private()) {
      if (!outcome_.job_id.empty()) connection_.CancelJobOnStop(outcome_.job_id);
      return status;
    }
    return Collect(std::move(status), result, landing);
  });
}

absl::StatusOr<v1::Job> JobRun::Submit(v1::SubmitJobRequest request, const ModelFiles& files) {
  absl::StatusOr<v1::Job> job;
  ABSL_RETURN_IF_ERROR(WithInputs(request, files, [&] {
    job = retry_([&] { return connection_.SubmitJob(request); });
    return job.status();
  }));
  return job;
}

absl::Status JobRun::Fetch(const std::string& id, const Landing& landing) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, AwaitJob(connection_, retry_, id, [&](v1::Job& now) {
                          if (!now.done()) Report(now.progress());
                        }));
  outcome_.job_id = id;
  if (job.has_error()) return Collect(StatusOf(job), job.result(), landing);
  if (!job.has_result()) {
    return absl::PermissionDeniedError(absl::StrCat("its result is only for ", job.identity()));
  }
  absl::Status status = Collect(absl::OkStatus(), job.result(), landing);
  if (!absl::IsNotFound(status)) return status;
  return absl::NotFoundError("the store has evicted its files; submit it again");
}

absl::Status JobRun::WithInputs(v1::SubmitJobRequest& request, const ModelFiles& files,
                                const std::function<absl::Status()>& use) {
  v1::Tracking tracking;
  tracking.set_label(FileName(job_.model));
  if (!IsUtf8(tracking)) tracking.clear_label();
  tracking.set_resumable(!connection_.is_private());
  ABSL_ASSIGN_OR_RETURN(const v1::JobOptions options, Options());
  v1::Model& model = *WithRequest(request, [&](auto& own) {
    *own.mutable_options() = options;
    *own.mutable_tracking() = tracking;
    own.set_no_cache(job_.no_cache);
    return own.mutable_model();
  });
  if (!IsUtf8(request)) {
    return absl::InvalidArgumentError("the output's file name and all options must be UTF-8");
  }
  for (int attempt = 1;; ++attempt) {
    transfers_.ForgetOffers();  // a file may have changed
    ABSL_ASSIGN_OR_RETURN(model, Offer(files));
    absl::Status status = transfers_.UploadMissing();
    if (status.ok()) status = use();
    if (attempt == kAttempts || !(absl::IsNotFound(status) || absl::IsDataLoss(status))) {
      return status;
    }
  }
}

absl::StatusOr<v1::JobOptions> JobRun::Options() {
  v1::JobOptions options = job_.options;
  options.set_fallback(ResolveTarget(options.fallback()));
  if (options.has_verify()) {
    ABSL_RETURN_IF_ERROR(MoveToFiles("input ", *options.mutable_verify()->mutable_inputs()));
  }
  ABSL_RETURN_IF_ERROR(MoveToFiles("calibration ", *options.mutable_calibration()));
  return options;
}

// Large inputs travel as the model's external data does.
absl::Status JobRun::MoveToFiles(const std::string& prefix,
                                 google::protobuf::Map<std::string, v1::TensorData>& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (std::ssize(tensor.data()) <= kInlineBytes) continue;
    tensor.set_location(prefix + name);
    if (!inputs_folder_) {
      std::error_code ignored;
      inputs_folder_.emplace((std::filesystem::temp_directory_path(ignored) / "smelt-").string());
      if (mkdir(inputs_folder_->path().c_str(), 0700) != 0)
        return FileError("create", inputs_folder_->path());
    }
    const std::string path = absl::StrCat(inputs_folder_->path(), "/", inputs_.size());
    ABSL_RETURN_IF_ERROR(WriteFile(inputs_[tensor.location()] = path, tensor.data()));
    tensor.clear_data();
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Model> JobRun::Offer(const ModelFiles& files) {
  v1::Model model;
  model.set_format(files.is_text ? v1::Model::TEXT : v1::Model::BINARY);
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(files.model, O_RDONLY));
  if (file.Size() <= kInlineBytes) {
    ABSL_RETURN_IF_ERROR(file.Read(file.Size(), *model.mutable_data()));
  } else {
    ABSL_ASSIGN_OR_RETURN(*model.mutable_blob(), transfers_.Offer(files.model));
  }
  for (const auto& [location, path] : files.external_data) {
    ABSL_ASSIGN_OR_RETURN((*model.mutable_external_data())[location], transfers_.Offer(path));
  }
  for (const auto& [location, input] : inputs_) {
    ABSL_ASSIGN_OR_RETURN((*model.mutable_external_data())[location], transfers_.Offer(input));
  }
  return model;
}

void JobRun::Report(const v1::Progress& progress) const {
  job_.on_activity({.step = DescribeProgress(progress)});
}

absl::Status JobRun::Call(v1::SubmitJobRequest& request, v1::JobResult& result) {
  result.Clear();
  outcome_.job_id.clear();
  const Connection::EventSink sink = [&](v1::JobEvent& event) {
    outcome_.job_id = event.job_id();
    if (event.has_result()) result.Swap(event.mutable_result());
    if (event.has_progress()) Report(event.progress());
  };
  return WithRequest(request, [&](const auto& own) { return connection_.Run(own, sink); });
}

// After a dropped call, it attaches to the job again, and sends the request only if that has gone.
absl::Status JobRun::RunToEnd(v1::SubmitJobRequest& request, v1::JobResult& result) {
  outcome_.job_id.clear();
  return retry_([&] {
    if (outcome_.job_id.empty()) return Call(request, result);
    v1::Job job;
    absl::Status watched = connection_.WatchJob(outcome_.job_id, [&](v1::Job& now) {
      if (!now.done()) Report(now.progress());
      job.Swap(&now);
    });
    if (absl::IsNotFound(watched) || absl::IsUnimplemented(watched) || EndedByChance(job)) {
      return Call(request, result);
    }
    result.Swap(job.mutable_result());
    return watched.ok() ? StatusOf(job) : watched;
  });
}

absl::Status JobRun::Collect(absl::Status status, const v1::JobResult& result,
                             const Landing& landing) {
  outcome_.failure = result.failure();
  outcome_.cached = result.cached();
  // A status holds only the start of a long message.
  if (!status.ok() && result.has_failure()) status = {status.code(), result.failure().message()};
  status.Update(FetchDetails(result));
  ABSL_RETURN_IF_ERROR(status);
  if (job_.measure && !result.has_measurement()) {
    outcome_.report.add_warnings("the bundle was not measured: the server is too old for that");
  }
  if (landing.staging == nullptr) return absl::OkStatus();
  if (result.files().empty()) return absl::InternalError("the server sent no result");

  // The model comes first, and its data has that name and more.
  const std::string& given = result.files(0).name();
  const bool renames = !landing.model_name.empty() && landing.model_name != given;
  Files files = result.files();
  for (v1::ResultFile& file : files) {
    if (renames) file.mutable_name()->replace(0, given.size(), landing.model_name);
    digests_[file.name()] = file.has_blob() ? file.blob().sha256() : Sha256Of(file.data());
  }
  ABSL_RETURN_IF_ERROR(FetchFiles(files, *landing.staging, landing.similar));
  if (!renames || files.size() == 1) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string model, landing.staging->PathFor(landing.model_name));
  return RenameDataIn(model, files[1].name());
}

absl::Status JobRun::FetchDetails(const v1::JobResult& result) {
  outcome_.report = result.report();
  if (result.has_report_blob()) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, transfers_.Read(result.report_blob()));
    if (!outcome_.report.ParseFromString(bytes)) return absl::DataLossError("a bad report came");
  }
  if (result.has_measurement()) *outcome_.report.mutable_measurement() = result.measurement();
  if (const std::string& why = result.measurement().not_measured(); !why.empty()) {
    outcome_.report.add_warnings("the bundle was not measured: " + why);
  }
  outcome_.debug_files.clear();
  if (!job_.debug_dir.empty() && !result.debug_files().empty()) {
    ABSL_ASSIGN_OR_RETURN(Staging staging, Staging::Open(job_.debug_dir));
    ABSL_RETURN_IF_ERROR(FetchFiles(result.debug_files(), staging, {}));
    ABSL_RETURN_IF_ERROR(staging.Commit());
  }
  for (const v1::ResultFile& file : result.debug_files()) {
    outcome_.debug_files.push_back(file.name());
  }
  return absl::OkStatus();
}

absl::Status JobRun::FetchFiles(const Files& files, Staging& staging,
                                const std::vector<std::string>& similar) {
  for (const v1::ResultFile& file : files) {
    ABSL_ASSIGN_OR_RETURN(const std::string path, staging.PathFor(file.name()));
    ABSL_RETURN_IF_ERROR(file.has_blob() ? transfers_.Download(file.blob(), path, similar)
                                         : WriteFile(path, file.data()));
  }
  return absl::OkStatus();
}

}  // namespace smelt
