#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadBucketRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>
#include <curl/curl.h>
#include <fcntl.h>

#include <atomic>
#include <fstream>
#include <sstream>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sdk/support/file.h"
#include "server/store/bucket.h"
#include "server/store/layout.h"
#include "server/store/s3_sdk.h"

namespace smelt::server {
namespace {

namespace model = Aws::S3::Model;

// Each upload holds one part in memory.
constexpr int64_t kPartBytes = 8 << 20;
constexpr int64_t kMaxParts = 10000;
constexpr std::string_view kWrite = "write to";

absl::StatusOr<std::shared_ptr<std::iostream>> NextPart(const File& file, int64_t bytes) {
  std::string part;
  ABSL_RETURN_IF_ERROR(file.Read(bytes, part));
  return std::make_shared<std::stringstream>(std::move(part));
}

Aws::S3::S3ClientConfiguration Configuration(const S3Options& options) {
  Aws::S3::S3ClientConfiguration configuration;
  if (!options.endpoint.empty()) configuration.endpointOverride = options.endpoint;
  configuration.useVirtualAddressing = !options.path_style;
  configuration.requestTimeoutMs = 30000;  // of silence
  // Clients try again too, and should soon hear that the bucket is down.
  configuration.retryStrategy = std::make_shared<Aws::Client::DefaultRetryStrategy>(3);
  if (options.checksums == "required") {
    auto& checksums = configuration.checksumConfig;
    checksums.requestChecksumCalculation = Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
    checksums.responseChecksumValidation = Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  }
  return configuration;
}

absl::StatusCode CodeOf(const Aws::S3::S3Error& error) {
  using Code = absl::StatusCode;
  const int http_status = static_cast<int>(error.GetResponseCode());
  // The SDK takes whatever libcurl reports for a fault of the network, and passes on only its text.
  const auto curl_says = [&](CURLcode code) {
    return absl::StrContains(error.GetMessage(), absl::StrCat("curlCode: ", code, ","));
  };
  if (curl_says(CURLE_WRITE_ERROR)) return Code::kResourceExhausted;  // of our own folder
  if (curl_says(CURLE_PEER_FAILED_VERIFICATION) || curl_says(CURLE_SSL_CACERT_BADFILE) ||
      error.GetErrorType() == Aws::S3::S3Errors::NO_SUCH_BUCKET || http_status == 501) {
    return Code::kFailedPrecondition;
  }
  if (http_status == 404) return Code::kNotFound;
  const bool may_pass = error.ShouldRetry() || http_status < 300 || http_status >= 500 ||
                        http_status == 408 || http_status == 429;
  return may_pass ? Code::kUnavailable : Code::kFailedPrecondition;
}

class S3Bucket final : public Bucket {
 public:
  S3Bucket(std::string name, std::string prefix, const S3Options& options)
      : name_(std::move(name)),
        prefix_(std::move(prefix)),
        part_checksums_(options.checksums != "required"),
        client_(Configuration(options)) {}

  absl::Status Probe() {
    absl::Status status =
        Check(client_.HeadBucket(model::HeadBucketRequest().WithBucket(name_)), "reach");
    reads_fail_ = !status.ok();
    return status;
  }

  bool Works() const override { return !reads_fail_ && !writes_fail_; }

  void Recover() override {
    if (reads_fail_) Probe().IgnoreError();
    if (writes_fail_) Put(std::string(layout::kProbe), "/dev/null").IgnoreError();
  }

  absl::StatusOr<int64_t> Size(const std::string& key) override {
    const auto outcome = client_.HeadObject(For<model::HeadObjectRequest>(key));
    ABSL_RETURN_IF_ERROR(Check(outcome, "look in"));
    return outcome.GetResult().GetContentLength();
  }

  absl::Status Get(const std::string& key, const std::string& to_path) override {
    auto request = For<model::GetObjectRequest>(key);
    request.SetResponseStreamFactory([&to_path] {
      return Aws::New<Aws::FStream>("smelt", to_path,
                                    std::ios::in | std::ios::out | std::ios::trunc);
    });
    const auto outcome = client_.GetObject(request);
    ABSL_RETURN_IF_ERROR(Check(outcome, "read from"));
    return outcome.GetResult().GetBody().flush() ? absl::OkStatus() : FileError("write", to_path);
  }

  absl::Status Put(const std::string& key, const std::string& from_path) override {
    ABSL_ASSIGN_OR_RETURN(const File file, File::Open(from_path, O_RDONLY));
    if (file.Size() > kPartBytes) return PutInParts(key, file);
    auto request = For<model::PutObjectRequest>(key);
    ABSL_ASSIGN_OR_RETURN(const auto body, NextPart(file, file.Size()));
    request.SetBody(body);
    return Check(client_.PutObject(request), kWrite);
  }

  absl::Status Delete(const std::string& key) override {
    return Check(client_.DeleteObject(For<model::DeleteObjectRequest>(key)), "delete from");
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) override {
    const std::string start = absl::StrCat(prefix_, folder, "/");
    model::ListObjectsV2Request request;
    request.WithBucket(name_).WithPrefix(start).WithDelimiter("/");
    std::vector<std::string> names;
    const auto add = [&](std::string_view key) {
      names.emplace_back(absl::StripSuffix(absl::StripPrefix(key, start), "/"));
    };
    for (;;) {
      const auto outcome = client_.ListObjectsV2(request);
      ABSL_RETURN_IF_ERROR(Check(outcome, "list"));
      const auto& page = outcome.GetResult();
      for (const auto& object : page.GetContents()) add(object.GetKey());
      for (const auto& inner : page.GetCommonPrefixes()) add(inner.GetPrefix());
      if (!page.GetIsTruncated()) return names;
      request.SetContinuationToken(page.GetNextContinuationToken());
    }
  }

 private:
  template <typename Request>
  Request For(const std::string& key) const {
    Request request;
    request.SetBucket(name_);
    request.SetKey(prefix_ + key);
    return request;
  }

  template <typename Outcome>
  absl::Status Check(const Outcome& outcome, std::string_view action) {
    const absl::StatusCode code =
        outcome.IsSuccess() ? absl::StatusCode::kOk : CodeOf(outcome.GetError());
    if (code != absl::StatusCode::kNotFound) {
      (action == kWrite ? writes_fail_ : reads_fail_) = code != absl::StatusCode::kOk;
    }
    if (outcome.IsSuccess()) return absl::OkStatus();
    const auto& error = outcome.GetError();
    const int http_status = static_cast<int>(error.GetResponseCode());
    return {code, absl::StrCat("cannot ", action, " the bucket ", name_, ": ", error.GetMessage(),
                               http_status > 0 ? absl::StrCat(" (HTTP ", http_status, ")") : "")};
  }

  absl::Status PutInParts(const std::string& key, const File& file) {
    auto create = For<model::CreateMultipartUploadRequest>(key);
    if (part_checksums_) create.SetChecksumAlgorithm(model::ChecksumAlgorithm::CRC32);
    const auto created = client_.CreateMultipartUpload(create);
    ABSL_RETURN_IF_ERROR(Check(created, kWrite));
    const std::string& id = created.GetResult().GetUploadId();
    absl::Status status = SendParts(key, id, file);
    if (!status.ok()) {
      client_.AbortMultipartUpload(For<model::AbortMultipartUploadRequest>(key).WithUploadId(id));
    }
    return status;
  }

  absl::Status SendParts(const std::string& key, const std::string& id, const File& file) {
    const int64_t size = file.Size();
    const int64_t part_bytes = std::max(kPartBytes, size / kMaxParts + 1);
    model::CompletedMultipartUpload parts;
    for (int number = 1; (number - 1) * part_bytes < size; ++number) {
      auto request = For<model::UploadPartRequest>(key).WithUploadId(id).WithPartNumber(number);
      if (part_checksums_) request.SetChecksumAlgorithm(model::ChecksumAlgorithm::CRC32);
      ABSL_ASSIGN_OR_RETURN(const auto body, NextPart(file, part_bytes));
      request.SetBody(body);
      const auto sent = client_.UploadPart(request);
      ABSL_RETURN_IF_ERROR(Check(sent, kWrite));
      auto part =
          model::CompletedPart().WithPartNumber(number).WithETag(sent.GetResult().GetETag());
      if (part_checksums_) part.SetChecksumCRC32(sent.GetResult().GetChecksumCRC32());
      parts.AddParts(std::move(part));
    }
    auto request = For<model::CompleteMultipartUploadRequest>(key).WithUploadId(id);
    return Check(client_.CompleteMultipartUpload(request.WithMultipartUpload(parts)), kWrite);
  }

  const S3Sdk sdk_;
  const std::string name_;
  const std::string prefix_;
  const bool part_checksums_;
  Aws::S3::S3Client client_;
  std::atomic<bool> reads_fail_ = false;
  std::atomic<bool> writes_fail_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Bucket>> OpenS3Bucket(std::string_view url,
                                                     const S3Options& options) {
  auto [name, prefix] = std::pair<std::string, std::string>(
      absl::StrSplit(url.substr(kS3Scheme.size()), absl::MaxSplits('/', 1)));
  if (name.empty()) return absl::InvalidArgumentError(absl::StrCat(url, " names no bucket"));
  if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
  auto bucket = std::make_unique<S3Bucket>(name, prefix, options);
  ABSL_RETURN_IF_ERROR(bucket->Probe());
  return bucket;
}

}  // namespace smelt::server
