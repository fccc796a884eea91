// What a Client is asked to do, and what came of it.
#ifndef SDK_CLIENT_JOB_H_
#define SDK_CLIENT_JOB_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sdk/client/transfers.h"
#include "smelt/v1/jobs.pb.h"

namespace smelt {

struct Job {
  // A .onnx file, with or without external data, or a .onnxtxt file.
  std::string model;
  // The optimized model's file, or the bundle's folder. It appears whole or not at all.
  std::string output;
  v1::JobOptions options;
  bool no_cache = false;
  // Takes dumps and reproducers, also from a failed job. If empty, they are not fetched.
  std::string debug_dir;
  ActivitySink on_activity = [](const Activity&) {};
  // Compile only: the server also times the bundle, for the report's `measurement`.
  std::optional<v1::MeasureOptions> measure;
};

struct JobOutcome {
  absl::Status status;
  std::string job_id;  // empty if no server accepted the job
  v1::Report report;   // as far as the job got
  v1::Failure failure;
  bool cached = false;
  std::vector<std::string> debug_files;  // relative to Job::debug_dir
};

// Such as "queued, place 3", or a step with its task.
std::string DescribeProgress(const v1::Progress& progress);

}  // namespace smelt

#endif  // SDK_CLIENT_JOB_H_
