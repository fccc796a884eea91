// A job's report, as text, as a page and as JSON.
#ifndef SDK_CLI_REPORT_H_
#define SDK_CLI_REPORT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sdk/cli/text.h"
#include "smelt/v1/report.pb.h"

namespace smelt::cli {

// Without `verbose`, passes and operators that did not change are only counted.
std::string ReportText(const v1::Report& report, bool verbose);

// One self-contained page.
std::string ReportHtml(const v1::Report& report, std::string_view title);

// With the field names of the .proto files.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message);
absl::Status PrintJson(const google::protobuf::Message& message);

// The tables that the text and the page share.
Table SummaryTable(const v1::Report& report);
Table PassTable(const v1::Report& report, bool all);
Table OperatorTable(const v1::Report& report, bool all);
// By the error that each adds.
Table LayerTable(const v1::Report& report, bool all);
Table SlowestStepsTable(const v1::Report& report);

}  // namespace smelt::cli

#endif  // SDK_CLI_REPORT_H_
