#include "sdk/cli/text.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "sdk/support/command_line.h"

namespace smelt::cli {

std::string FormatCount(int64_t count) {
  if (count < 1000) return absl::StrCat(count);
  constexpr std::array kPrefixes = {"k", "M", "G", "T"};
  double value = count / 1e3;
  size_t prefix = 0;
  for (; value >= 999.95 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1e3;
  return absl::StrFormat("%.1f %s", value, kPrefixes[prefix]);
}

std::string FormatBytes(int64_t bytes) { return FormatCount(bytes) + (bytes < 1000 ? " B" : "B"); }

std::string FormatSeconds(double seconds) {
  return seconds < 1 ? absl::StrFormat("%.1f ms", seconds * 1e3)
                     : absl::StrFormat("%.2f s", seconds);
}

std::string FormatChange(int64_t change) {
  return change == 0 ? "" : absl::StrFormat("%+d", change);
}

std::string DescribeNodes(const std::vector<std::string>& nodes) {
  if (nodes.size() <= 2) return absl::StrJoin(nodes, ", ");
  return absl::StrCat(nodes.front(), " ... ", nodes.back(), " (", nodes.size(), " nodes)");
}

std::string FormatTable(const Table& table) {
  if (table.rows.empty()) return "";
  std::vector<std::vector<std::string>> rows = table.rows;
  if (!table.header.empty()) rows.insert(rows.begin(), table.header);
  std::vector<size_t> widths(table.alignment.size());
  for (std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = absl::StrReplaceAll(Printable(row[i]), {{"\n", " "}});
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += "  " + (table.alignment[i] == 'r' ? padding + row[i] : row[i] + padding);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string Section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : absl::StrCat("\n", title, "\n", body);
}

void Print(std::string_view text) { std::fputs(Printable(text).c_str(), stdout); }

}  // namespace smelt::cli
