#include "server/service/job_request.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "server/pipeline/resolve/resolve.h"

namespace smelt::server {
namespace {

constexpr size_t kLongestOutputName = 250;  // a file name's 255 bytes, less ".data"
constexpr size_t kLongestLabel = 256;

template <typename Request>
absl::StatusOr<JobRequest> CommonPart(const Request& request, const Config& config) {
  const v1::Model& model = request.model();
  JobRequest job = {
      .options = request.options(), .no_cache = request.no_cache(), .tracking = request.tracking()};
  if (job.tracking.label().size() > kLongestLabel) {
    return absl::InvalidArgumentError(
        absl::StrCat("a label has at most ", kLongestLabel, " bytes"));
  }
  if (model.source_case() == v1::Model::SOURCE_NOT_SET) {
    return absl::InvalidArgumentError("the request has no model");
  }
  if (model.has_blob()) {
    job.model = IdOf(model.blob());
  } else {
    const std::string& data =
        job.model_data.emplace(model.has_text() ? model.text() : model.data());
    job.model = {Sha256Of(data), std::ssize(data)};
  }
  job.model_is_text = model.has_text() || model.format() == v1::Model::TEXT;

  // Hub caches and shared weights give one file several locations.
  std::map<std::string, int64_t> sizes = {{job.model.sha256, job.model.size}};
  for (const auto& [location, blob] : model.external_data()) {
    job.external_data[location] = IdOf(blob);
    sizes[blob.sha256()] = blob.size();
  }
  int64_t total = 0;
  for (const auto& [digest, size] : sizes) {
    if (size < 0 || __builtin_add_overflow(total, size, &total)) {
      return absl::InvalidArgumentError("a blob's size is out of range");
    }
  }
  ABSL_RETURN_IF_ERROR(CheckModelBytes(total, config));
  return job;
}

template <typename Request>
absl::StatusOr<JobRequest> WithTarget(const Request& request, const Config& config) {
  if (request.target().empty() || request.target() == kOnnxTarget) {
    return absl::InvalidArgumentError("compiling needs a target, such as cpu:x86-64-v3");
  }
  ABSL_ASSIGN_OR_RETURN(JobRequest job, CommonPart(request, config));
  job.target = request.target();
  return job;
}

std::string DeterministicBytes(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    (void)message.SerializeToCodedStream(&coded);
  }
  return bytes;
}

}  // namespace

std::vector<BlobId> JobRequest::InputBlobs() const {
  std::vector<BlobId> blobs;
  if (!model_data) blobs.push_back(model);
  for (const auto& [location, blob] : external_data) blobs.push_back(blob);
  return blobs;
}

absl::StatusOr<JobRequest> ToJobRequest(const v1::OptimizeRequest& request, const Config& config) {
  ABSL_ASSIGN_OR_RETURN(JobRequest job, CommonPart(request, config));
  job.target = kOnnxTarget;
  job.output_name = request.output_name().empty() ? "model.onnx" : request.output_name();
  if (!StaysInFolder(job.output_name) || absl::StrContains(job.output_name, '/') ||
      job.output_name == "." || job.output_name.size() > kLongestOutputName) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the output's name must be a file name of at most ", kLongestOutputName, " bytes"));
  }
  return job;
}

absl::StatusOr<JobRequest> ToJobRequest(const v1::CompileRequest& request, const Config& config) {
  ABSL_ASSIGN_OR_RETURN(JobRequest job, WithTarget(request, config));
  if (request.has_measure()) job.measure = request.measure();
  return job;
}

absl::StatusOr<JobRequest> ToJobRequest(const v1::InspectRequest& request, const Config& config) {
  ABSL_ASSIGN_OR_RETURN(JobRequest job, WithTarget(request, config));
  job.only_inspects = true;
  return job;
}

absl::StatusOr<JobRequest> ToJobRequest(const v1::SubmitJobRequest& request, const Config& config) {
  if (request.has_optimize()) return ToJobRequest(request.optimize(), config);
  if (request.has_compile()) return ToJobRequest(request.compile(), config);
  if (request.has_inspect()) return ToJobRequest(request.inspect(), config);
  return absl::InvalidArgumentError("the request has no job");
}

absl::Status CheckModelBytes(int64_t bytes, const Config& config) {
  if (config.max_model_bytes == 0 || bytes <= config.max_model_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      bytes, " bytes are more than the server's limit of ", config.max_model_bytes, " a model"));
}

std::string CacheKey(const JobRequest& resolved, std::string_view fingerprint) {
  Sha256 key;
  const auto add = [&key](std::string_view part) {
    key.Update(absl::StrCat(part.size(), ":"));
    key.Update(part);
  };
  add(fingerprint);
  add(resolved.model.sha256);
  add(resolved.model_is_text ? "text" : "binary");
  add(resolved.target);
  add(resolved.only_inspects ? "inspection" : "files");
  add(resolved.output_name);
  add(DeterministicBytes(resolved.options));
  for (const auto& [location, blob] : resolved.external_data) {
    add(location);
    add(blob.sha256);
  }
  return key.Finish();
}

}  // namespace smelt::server
