#include "server/pipeline/resolve/names.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace smelt::server {
namespace {

// Longer names are told apart by their beginnings, which bounds the work on hostile input.
constexpr size_t kLongestCompared = 128;

size_t EditDistance(std::string_view a, std::string_view b) {
  a = a.substr(0, kLongestCompared);
  b = b.substr(0, kLongestCompared);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string Quoted(std::string_view name) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(name), "\"");
}

}  // namespace

std::vector<std::string> FullNames(const v1::Stage& stage) {
  std::map<std::string_view, int> uses;
  std::vector<std::string> names;
  for (const v1::PassConfig& pass : stage.passes()) {
    names.push_back(absl::StrCat(stage.name(), ".", pass.name()));
    if (const int use = ++uses[pass.name()]; use > 1) absl::StrAppend(&names.back(), ".", use);
  }
  return names;
}

Selection Select(const google::protobuf::RepeatedPtrField<std::string>& selectors,
                 std::string_view full_name) {
  if (selectors.empty()) return Selection::kNone;
  const std::vector<std::string_view> parts = absl::StrSplit(full_name, '.');
  const std::pair<std::string_view, Selection> spellings[] = {{full_name, Selection::kFullName},
                                                              {parts[1], Selection::kPass},
                                                              {parts[0], Selection::kStage},
                                                              {"all", Selection::kAll}};
  for (const auto& [spelling, selection] : spellings) {
    if (std::find(selectors.begin(), selectors.end(), spelling) != selectors.end()) {
      return selection;
    }
  }
  return Selection::kNone;
}

absl::Status UnknownName(std::string_view what, std::string_view name,
                         const std::vector<std::string>& known) {
  const std::string unknown = absl::StrCat("unknown ", what, " ", Quoted(name));
  if (known.empty()) return absl::InvalidArgumentError(absl::StrCat(unknown, "; there are none"));
  // A name that is merely cut short is nearer than its edit distance says.
  const auto nearest = std::ranges::min_element(known, {}, [&](const std::string& candidate) {
    return std::pair(candidate.find(name) == std::string::npos, EditDistance(name, candidate));
  });
  return absl::InvalidArgumentError(absl::StrCat(unknown, "; the nearest is ", Quoted(*nearest)));
}

}  // namespace smelt::server
