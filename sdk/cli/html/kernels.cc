// A card for each distinct kernel: a picture of its operators, the steps that call it, and its
// code.

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sdk/cli/html/sections.h"

namespace smelt::cli {
namespace {

constexpr int kBoxWidth = 76;
constexpr int kBoxHeight = 20;
constexpr int kColumnWidth = kBoxWidth + 16;
constexpr int kRowHeight = kBoxHeight + 8;

struct Place {
  int column = 0;
  int row = 0;

  int x() const { return column * kColumnWidth + 1; }
  int y() const { return row * kRowHeight + 1; }
};

std::vector<int> OperandsOf(const v1::BundleStep& step, int number) {
  std::vector<int> operands(step.operators(number).operands().begin(),
                            step.operators(number).operands().end());
  std::erase_if(operands, [&](int operand) { return operand < 0 || operand >= number; });
  return operands;
}

// From left to right, each operator just before its first user.
std::vector<Place> Arrange(const v1::BundleStep& step) {
  std::vector<Place> places(step.operators_size());
  int last = 0;
  for (int number = step.operators_size() - 1; number >= 0; --number) {
    last = std::max(last, places[number].column);
    for (const int operand : OperandsOf(step, number)) {
      places[operand].column = std::max(places[operand].column, places[number].column + 1);
    }
  }
  std::vector<int> heights(last + 1);
  for (Place& place : places) place = {last - place.column, heights[place.column]++};
  return places;
}

std::string Picture(const v1::BundleStep& step) {
  const std::vector<Place> places = Arrange(step);
  std::string edges;
  std::string boxes;
  int width = 0;
  int height = 0;
  for (int number = 0; number < step.operators_size(); ++number) {
    const Place& to = places[number];
    for (const int operand : OperandsOf(step, number)) {
      const Place& from = places[operand];
      // An edge that skips columns sags, to pass between the boxes.
      const int sag = to.column - from.column > 1 ? kRowHeight * 2 / 3 : 0;
      absl::StrAppendFormat(&edges, "M%d %dc8 %d %d %d %d %d", from.x() + kBoxWidth,
                            from.y() + kBoxHeight / 2, sag, to.x() - from.x() - kBoxWidth - 8,
                            to.y() - from.y() + sag, to.x() - from.x() - kBoxWidth,
                            to.y() - from.y());
    }
    const std::string& type = step.operators(number).type();
    const bool is_heavy =
        type == "MatMul" || type == "Conv" || type == "Softmax" || type.starts_with("Reduce");
    absl::StrAppendFormat(
        &boxes, "<rect class=%s x=%d y=%d width=%d height=%d rx=4 /><text x=%d y=%d>%s</text>\n",
        is_heavy ? "heavy" : "light", to.x(), to.y(), kBoxWidth, kBoxHeight, to.x() + kBoxWidth / 2,
        to.y() + 14, Escaped(type));
    width = std::max(width, to.x() + kColumnWidth);
    height = std::max(height, to.y() + kRowHeight);
  }
  return absl::StrFormat(R"(<div class=graph><svg width=%d height=%d><path d="%s"/>%s</svg></div>)",
                         width, height, edges, boxes);
}

std::string Folded(std::string_view title, std::string_view text) {
  return absl::StrCat("<details><summary>", Escaped(title), "</summary><pre>", Escaped(text),
                      "</pre></details>\n");
}

std::string Card(const v1::BundleSummary& bundle, const std::vector<const v1::BundleStep*>& steps) {
  const v1::BundleStep& first = *steps[0];
  std::string sources;
  for (const v1::BundleStep* step : steps)
    absl::StrAppend(&sources, step->name(), ": ", absl::StrJoin(step->nodes(), ", "), "\n");
  std::string html =
      absl::StrCat("<div class=kernel><b>", Escaped(first.kind()), "</b> <span class=count>",
                   steps.size(), steps.size() == 1 ? " step" : " steps", "</span>\n",
                   Picture(first), Folded("The model's nodes", sources));
  for (const std::string& kernel : first.kernels()) {
    if (bundle.code().contains(kernel))
      html += Folded("Code of " + kernel, bundle.code().at(kernel));
  }
  return html + "</div>\n";
}

}  // namespace

std::string Kernels(const v1::BundleSummary& bundle) {
  std::vector<std::vector<const v1::BundleStep*>> groups;
  std::map<std::string, size_t> by_likeness;
  for (const v1::BundleStep& step : bundle.steps()) {
    std::string likeness = absl::StrJoin(step.kernels(), " ");
    for (const v1::StepOperator& op : step.operators()) absl::StrAppend(&likeness, " ", op.type());
    const auto [entry, is_new] = by_likeness.try_emplace(likeness, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&step);
  }
  std::string html = groups.empty() ? "" : "<h2>Kernels</h2>\n";
  for (const auto& steps : groups) html += Card(bundle, steps);
  return html;
}

}  // namespace smelt::cli
