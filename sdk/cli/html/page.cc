#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sdk/cli/html/sections.h"
#include "sdk/cli/report.h"

namespace smelt::cli {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.1rem; margin-top: 2rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .15rem 1.25rem .15rem 0; text-align: left; vertical-align: top; }
tr + tr { border-top: 1px solid #8883; }
td:first-child, .r { white-space: nowrap; } .r { text-align: right; }
.plot { min-width: 14rem; vertical-align: middle; }
.plot div { height: .45rem; min-width: 1px; margin-block: 2px; background: #e8590c; }
.plot .before { background: #8886; }
p, .count { color: #888; } summary { cursor: pointer; }
.memory { width: 100%; height: 9rem; fill: #e8590c; border-bottom: 1px solid #8886; }
.memory rect:hover { fill: #888; }
.kernel { border: 1px solid #8884; border-radius: 6px; padding: .6rem .9rem; margin-block: .6rem;
  content-visibility: auto; contain-intrinsic-size: auto 8rem; }
.graph { overflow-x: auto; margin-block: .4rem; }
.graph svg { display: block; }
.graph path { fill: none; stroke: #888; } .graph rect { fill: Canvas; stroke: #888; }
.graph .heavy { stroke: #e8590c; stroke-width: 2; }
.graph text { font-size: 11px; text-anchor: middle; fill: currentColor; }
pre { max-height: 30rem; overflow: auto; font-size: 12px; }
</style>
)";

std::string Bar(double start, double length, double whole, std::string_view style = "") {
  if (length <= 0 || whole <= 0) return "";
  return absl::StrFormat(R"(<div class="%s" style="margin-left:%.2f%%;width:%.2f%%"></div>)", style,
                         100 * start / whole, 100 * length / whole);
}

// `plots` is empty, or has markup for each row, which follows the row's first cell.
std::string Section(std::string_view title, const Table& table,
                    const std::vector<std::string>& plots = {}) {
  if (table.rows.empty()) return "";
  std::string html = absl::StrCat("<h2>", title, "</h2>\n<table>\n");
  const auto add_row = [&](const char* tag, const std::vector<std::string>& cells,
                           std::string_view plot) {
    html += "<tr>";
    for (size_t i = 0; i < cells.size(); ++i) {
      absl::StrAppendFormat(&html, "<%s class=%c>%s", tag, table.alignment[i], Escaped(cells[i]));
      if (i == 0 && !plots.empty()) absl::StrAppend(&html, "<td class=plot>", plot);
    }
    html += "\n";
  };
  if (!table.header.empty()) add_row("th", table.header, "");
  for (size_t i = 0; i < table.rows.size(); ++i) {
    add_row("td", table.rows[i], plots.empty() ? "" : plots[i]);
  }
  return html + "</table>\n";
}

std::string Operators(const v1::Report& report) {
  const auto count = [](const v1::ModelSummary& model, const std::string& type) -> double {
    return model.nodes_by_type().contains(type) ? model.nodes_by_type().at(type) : 0;
  };
  const Table table = OperatorTable(report, /*all=*/true);
  double most = 0;
  for (const auto& row : table.rows) {
    most = std::max({most, count(report.before(), row[0]), count(report.after(), row[0])});
  }
  std::vector<std::string> plots;
  plots.reserve(table.rows.size());
  for (const auto& row : table.rows) {
    plots.push_back(Bar(0, count(report.before(), row[0]), most, "before") +
                    Bar(0, count(report.after(), row[0]), most));
  }
  return Section("Operators", table, plots);
}

// A grey bar is the error that a layer would add, had it not stayed wider.
std::string Layers(const v1::Report& report) {
  const auto& layers = report.precision().layers();
  double most = 0;
  for (const v1::LayerError& layer : layers) {
    if (std::isfinite(layer.error())) most = std::max(most, layer.error());
  }
  std::vector<std::string> plots;
  for (const v1::LayerError& layer : layers) {
    plots.push_back(
        Bar(0, std::min(layer.error(), most), most, layer.format() == "f32" ? "before" : ""));
  }
  return Section("Layers, by the error that each adds", LayerTable(report, /*all=*/true), plots);
}

std::string Passes(const v1::Report& report) {
  double whole = 0;
  for (const v1::PassReport& pass : report.passes()) whole += pass.seconds();
  std::vector<std::string> plots;
  double start = 0;
  for (const v1::PassReport& pass : report.passes()) {
    const bool changed = pass.outcome() == v1::PassReport::CHANGED;
    plots.push_back(Bar(start, pass.seconds(), whole, changed ? "" : "before"));
    start += pass.seconds();
  }
  return Section("Passes", PassTable(report, /*all=*/true), plots);
}

}  // namespace

std::string ReportHtml(const v1::Report& report, std::string_view title) {
  Table warnings = {"ll"};
  for (const std::string& warning : report.warnings()) warnings.rows.push_back({"", warning});
  return absl::StrCat(kHead, "<title>", Escaped(title), "</title>\n<h1>", Escaped(title), "</h1>\n",
                      Section("Summary", SummaryTable(report)), Section("Warnings", warnings),
                      Section("Slowest steps", SlowestStepsTable(report)), Layers(report),
                      Operators(report), Passes(report), Memory(report.bundle()),
                      Kernels(report.bundle()));
}

}  // namespace smelt::cli
