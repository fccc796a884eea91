#include "sdk/cli/report.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/json/json.h"

namespace smelt::cli {
namespace {

constexpr size_t kShortTableRows = 8;

// A protobuf map has no order.
std::map<std::string, int64_t> Sorted(const google::protobuf::Map<std::string, int64_t>& map) {
  return {map.begin(), map.end()};
}

std::string Errors(const google::protobuf::RepeatedPtrField<v1::VerificationRun>& runs,
                   double tolerance) {
  v1::OutputError worst;
  for (const v1::VerificationRun& run : runs) {
    for (const v1::OutputError& output : run.outputs()) {
      if (output.relative_l2() > worst.relative_l2()) worst = output;
    }
  }
  const std::string allowed = worst.allowed() > tolerance
                                  ? absl::StrFormat("rounding explains %.1e", worst.allowed())
                                  : absl::StrFormat("%.0e allowed", tolerance);
  return absl::StrFormat("relative error at most %.1e in %d run%s (%s)", worst.relative_l2(),
                         runs.size(), runs.size() == 1 ? "" : "s", allowed);
}

std::string Verdict(const v1::VerificationReport& verification) {
  std::vector<std::string> parts;
  if (!verification.runs().empty())
    parts.push_back(Errors(verification.runs(), verification.tolerance()));
  if (!verification.layer_runs().empty()) {
    parts.push_back("layer by layer, " +
                    Errors(verification.layer_runs(), verification.tolerance()));
  }
  if (!verification.not_verified().empty()) {
    parts.push_back("not verified: " + verification.not_verified());
  }
  return absl::StrJoin(parts, "; ");
}

std::string Cost(const v1::PrecisionReport& precision) {
  std::map<std::string, int> counts;
  for (const v1::LayerError& layer : precision.layers()) ++counts[layer.format()];
  std::vector<std::string> formats;
  formats.reserve(counts.size());
  for (const auto& [format, count] : counts) formats.push_back(absl::StrCat(count, " in ", format));
  return absl::StrFormat("relative error %.2g on %s; layers: %s", precision.error(),
                         precision.calibrated() ? "the calibration" : "made-up inputs",
                         absl::StrJoin(formats, ", "));
}

void AddBundleRows(const v1::BundleSummary& bundle, Table& table) {
  table.rows.push_back({"target", bundle.target()});
  constexpr std::string_view kSteps = "steps_";
  std::vector<std::string> steps;
  for (const auto& [name, value] : Sorted(bundle.figures())) {
    if (name.starts_with(kSteps)) {
      steps.push_back(absl::StrCat(value, " ", name.substr(kSteps.size())));
      continue;
    }
    std::string text = absl::StrCat(value);
    if (name.ends_with("bytes") && value >= 1000)
      absl::StrAppend(&text, " (", FormatBytes(value), ")");
    table.rows.push_back({absl::StrReplaceAll(name, {{"_", " "}}), text});
  }
  if (!steps.empty()) table.rows.push_back({"steps", absl::StrJoin(steps, ", ")});
  std::vector<std::string> files;
  int64_t bytes_in_parts = 0;
  for (const auto& [name, bytes] : Sorted(bundle.file_bytes())) {
    if (name.find('/') == std::string::npos) {
      files.push_back(name + " " + FormatBytes(bytes));
    } else {
      bytes_in_parts += bytes;
    }
  }
  if (bytes_in_parts > 0) files.push_back("parts " + FormatBytes(bytes_in_parts));
  table.rows.push_back({"files", absl::StrJoin(files, ", ")});
}

void AddMeasuredRows(const v1::Measurement& measured, Table& table) {
  if (!measured.not_measured().empty()) return;  // a warning says why
  std::vector<std::string> shapes;
  for (const auto& [input, shape] : measured.shapes()) {
    shapes.push_back(absl::StrCat(input, "[", absl::StrJoin(shape.sizes(), ", "), "]"));
  }
  std::ranges::sort(shapes);
  table.rows.push_back(
      {"measured on", absl::StrCat(measured.hardware(), ", ", measured.threads(),
                                   measured.threads() == 1 ? " thread" : " threads")});
  if (!shapes.empty()) table.rows.push_back({"with", absl::StrJoin(shapes, ", ")});
  table.rows.push_back(
      {"latency",
       absl::StrFormat("median %.4g ms of %d runs; fastest %.4g ms, 90th percentile %.4g ms",
                       measured.median_seconds() * 1e3, measured.runs(),
                       measured.fastest_seconds() * 1e3, measured.p90_seconds() * 1e3)});
  table.rows.push_back({"peak memory", FormatBytes(measured.peak_memory_bytes())});
}

std::string Notes(const v1::PassReport& pass) {
  if (pass.outcome() == v1::PassReport::SKIPPED) return "skipped: " + pass.skip_reason();
  std::vector<std::string> notes;
  for (const auto& [name, value] : Sorted(pass.counters())) {
    notes.push_back(absl::StrCat(name, " ", value));
  }
  for (const auto& [reason, count] : Sorted(pass.declined())) {
    notes.push_back(absl::StrCat("declined ", count, ": ", reason));
  }
  return absl::StrJoin(notes, "; ");
}

std::string QuietPasses(const v1::Report& report) {
  int unchanged = 0;
  int skipped = 0;
  double seconds = 0;
  for (const v1::PassReport& pass : report.passes()) {
    skipped += pass.outcome() == v1::PassReport::SKIPPED;
    if (pass.outcome() != v1::PassReport::NOT_CHANGED) continue;
    ++unchanged;
    seconds += pass.seconds();
  }
  if (unchanged + skipped == 0) return "";
  return absl::StrFormat("  passes that changed nothing: %d (%s); skipped: %d; see --verbose\n",
                         unchanged, FormatSeconds(seconds), skipped);
}

}  // namespace

Table SummaryTable(const v1::Report& report) {
  const v1::ModelSummary& before = report.before();
  const v1::ModelSummary& after = report.after();
  std::string nodes = absl::StrCat(before.nodes(), " -> ", after.nodes());
  if (before.nodes() > 0 && after.nodes() != before.nodes()) {
    absl::StrAppendFormat(&nodes, " (%+.0f%%)", 100.0 * after.nodes() / before.nodes() - 100);
  }
  Table table = {"ll"};
  table.rows = {{"nodes", nodes},
                {"parameters", FormatBytes(before.parameter_bytes()) + " -> " +
                                   FormatBytes(after.parameter_bytes())}};
  if (report.has_bundle()) AddBundleRows(report.bundle(), table);
  if (report.precision().has_error()) table.rows.push_back({"precision", Cost(report.precision())});
  if (report.has_verification()) table.rows.push_back({"verify", Verdict(report.verification())});
  if (report.has_measurement()) AddMeasuredRows(report.measurement(), table);
  std::vector<std::string> steps;
  for (const v1::StepReport& step : report.steps()) {
    steps.push_back(step.name() + " " + FormatSeconds(step.seconds()));
  }
  table.rows.push_back({"time", absl::StrCat(FormatSeconds(report.seconds()), " (",
                                             absl::StrJoin(steps, ", "), ")")});
  return table;
}

Table PassTable(const v1::Report& report, bool all) {
  Table table = {"lrrrl", {"pass", "time", "rewrites", "nodes"}};
  for (const v1::PassReport& pass : report.passes()) {
    if (!all && pass.outcome() != v1::PassReport::CHANGED) continue;
    const bool ran = pass.outcome() != v1::PassReport::SKIPPED;
    table.rows.push_back({pass.full_name(), ran ? FormatSeconds(pass.seconds()) : "",
                          ran ? absl::StrCat(pass.rewrites()) : "",
                          FormatChange(pass.node_change()), all ? Notes(pass) : ""});
  }
  return table;
}

Table OperatorTable(const v1::Report& report, bool all) {
  struct Count {
    std::string type;
    int64_t before = 0;
    int64_t after = 0;
  };
  std::map<std::string, Count> by_type;
  for (const auto& [type, count] : report.before().nodes_by_type()) by_type[type].before = count;
  for (const auto& [type, count] : report.after().nodes_by_type()) by_type[type].after = count;
  std::vector<Count> counts;
  for (const auto& [type, count] : by_type) {
    if (all || count.before != count.after) counts.push_back({type, count.before, count.after});
  }
  std::ranges::stable_sort(counts, std::greater(),
                           [](const Count& count) { return std::abs(count.after - count.before); });
  if (!all && counts.size() > kShortTableRows + 1) {
    Count others = {absl::StrCat(counts.size() - kShortTableRows, " others")};
    for (; counts.size() > kShortTableRows; counts.pop_back()) {
      others.before += counts.back().before;
      others.after += counts.back().after;
    }
    counts.push_back(others);
  }
  Table table = {"lrrr", {"operator", "before", "after", "change"}};
  for (const Count& count : counts) {
    table.rows.push_back({count.type, absl::StrCat(count.before), absl::StrCat(count.after),
                          FormatChange(count.after - count.before)});
  }
  return table;
}

Table LayerTable(const v1::Report& report, bool all) {
  Table table = {"lllr", {"layer", "operator", "has", "adds error"}};
  for (const v1::LayerError& layer : report.precision().layers()) {
    if (!all && table.rows.size() == kShortTableRows) break;
    table.rows.push_back(
        {layer.node(), layer.type(), layer.format(), absl::StrFormat("%.1e", layer.error())});
  }
  return table;
}

Table SlowestStepsTable(const v1::Report& report) {
  Table table = {"lrrl", {"slowest steps", "ms", "share", "nodes"}};
  for (const v1::MeasuredStep& step : report.measurement().slowest_steps()) {
    table.rows.push_back({step.name(), absl::StrFormat("%.4f", step.median_seconds() * 1e3),
                          absl::StrFormat("%.1f%%", step.share() * 100),
                          DescribeNodes({step.nodes().begin(), step.nodes().end()})});
  }
  return table;
}

std::string ReportText(const v1::Report& report, bool verbose) {
  std::vector<std::string> sections = {
      FormatTable(SummaryTable(report)),
      FormatTable(PassTable(report, verbose)) + (verbose ? "" : QuietPasses(report)),
      FormatTable(OperatorTable(report, verbose)), FormatTable(LayerTable(report, verbose)),
      FormatTable(SlowestStepsTable(report))};
  std::erase(sections, "");
  return absl::StrJoin(sections, "\n");
}

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(message, &json, options));
  return json;
}

absl::Status PrintJson(const google::protobuf::Message& message) {
  ABSL_ASSIGN_OR_RETURN(const std::string json, ToJson(message));
  std::fputs(json.c_str(), stdout);
  return absl::OkStatus();
}

}  // namespace smelt::cli
