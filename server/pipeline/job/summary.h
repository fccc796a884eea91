#ifndef SERVER_PIPELINE_JOB_SUMMARY_H_
#define SERVER_PIPELINE_JOB_SUMMARY_H_

#include "server/graph/model.h"
#include "server/host/host.h"
#include "smelt/v1/report.pb.h"

namespace smelt::server {

v1::ModelSummary Summarize(Model& model);
v1::BundleSummary Summarize(const CompiledBundle& bundle, bool detailed);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_SUMMARY_H_
