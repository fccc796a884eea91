#include "sdk/timing/size_rules.h"

#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "nlohmann/json.hpp"
#include "sdk/support/file.h"
#include "sdk/support/size_search.h"

namespace smelt {
namespace {

using Term = std::function<int64_t(std::span<const int64_t>)>;
using Operation = int64_t (*)(int64_t, int64_t);

constexpr int kDeepest = 200;

int64_t Remainder(int64_t a, int64_t b) {
  const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t Times(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

Operation OperationNamed(const std::string& name) {
  static const std::map<std::string, Operation> kOperations = {
      {"==", [](int64_t a, int64_t b) -> int64_t { return a == b; }},
      {"<=", [](int64_t a, int64_t b) -> int64_t { return a <= b; }},
      {"broadcasts with",
       [](int64_t a, int64_t b) -> int64_t { return a == b || a == 1 || b == 1; }},
      {"+",
       [](int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }},
      {"*", Times},
      {"//", [](int64_t a,
                int64_t b) { return b == 0 || b == -1 ? Times(a, b) : (a - Remainder(a, b)) / b; }},
      {"%", Remainder},
      {"min", [](int64_t a, int64_t b) { return std::min(a, b); }},
      {"max", [](int64_t a, int64_t b) { return std::max(a, b); }},
      {"broadcast", [](int64_t a, int64_t b) { return a == 1 ? b : a; }}};
  return kOperations.at(name);
}

// Throws if it is malformed.
Term Parse(const nlohmann::json& json, const std::map<std::string, size_t>& places, SizeRule& rule,
           int depth = 0) {
  if (json.is_string()) {
    return
        [place = rule.variables.emplace_back(places.at(json))](auto sizes) { return sizes[place]; };
  }
  if (!json.is_array() || depth == kDeepest)
    return [number = json.get<int64_t>()](auto) { return number; };
  return [operation = OperationNamed(json.at(0)), a = Parse(json.at(1), places, rule, depth + 1),
          b = Parse(json.at(2), places, rule, depth + 1)](auto sizes) {
    return operation(a(sizes), b(sizes));
  };
}

}  // namespace

absl::Status FitToBundle(const std::string& bundle, const std::set<std::string>& fixed,
                         NamedSizes& sizes) {
  std::map<std::string, size_t> places;
  std::vector<int64_t> values;
  std::vector<bool> stays;
  for (const auto& [name, size] : sizes) {
    places[name] = values.size();
    values.push_back(size);
    stays.push_back(fixed.contains(name));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string manifest, ReadFile(bundle + "/manifest.json"));
  // A size of 1 broadcasts with any other, but an equal one is what models are run with.
  std::vector<SizeRule> rules, without_broadcasts;
  try {
    for (nlohmann::json& json :
         nlohmann::json::parse(manifest).value("size_rules", nlohmann::json::array())) {
      SizeRule& rule = rules.emplace_back();
      rule.holds = Parse(json, places, rule);
      if (json.at(0) == "broadcasts with") json[0] = "==";
      SizeRule& strict = without_broadcasts.emplace_back();
      strict.holds = Parse(json, places, strict);
    }
  } catch (const std::exception&) {
    return absl::InvalidArgumentError("the bundle's manifest has a malformed size rule");
  }
  for (const auto& tried : {without_broadcasts, rules}) {
    std::vector<int64_t> fitted = values;
    if (!FitSizes(tried, stays, fitted)) continue;
    for (auto& [name, size] : sizes) size = fitted[places[name]];
    break;
  }
  return absl::OkStatus();
}

}  // namespace smelt
