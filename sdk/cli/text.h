// Figures and tables for people to read.
#ifndef SDK_CLI_TEXT_H_
#define SDK_CLI_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace smelt::cli {

std::string FormatBytes(int64_t bytes);
// "22.7 M"
std::string FormatCount(int64_t count);
std::string FormatSeconds(double seconds);
// "+3", "-3", or nothing for 0.
std::string FormatChange(int64_t change);
// "a, b", or "a ... z (7 nodes)"
std::string DescribeNodes(const std::vector<std::string>& nodes);

struct Table {
  std::string alignment;            // 'l' or 'r' for each column
  std::vector<std::string> header;  // may be empty
  std::vector<std::vector<std::string>> rows;
};

// Indented, and with every cell on one line. Empty for a table without rows.
std::string FormatTable(const Table& table);

// Empty for an empty body.
std::string Section(std::string_view title, const std::string& body);

// To standard output, with control characters spelled out.
void Print(std::string_view text);

}  // namespace smelt::cli

#endif  // SDK_CLI_TEXT_H_
