#include "server/host/bundle_folder.h"

#include <algorithm>
#include <cerrno>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace smelt::server {
namespace {

bool IsFileName(std::string_view name) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  return !name.empty() && name[0] != '.' && name != "manifest.json" &&
         std::ranges::all_of(name, is_plain);
}

}  // namespace

void BundleFolder::Append(const std::string& name, std::span<const std::byte> bytes) {
  if (!IsFileName(name)) {
    status_.Update(absl::InvalidArgumentError(
        absl::StrCat("a backend cannot write a file named \"", name, "\"")));
  }
  if (!status_.ok()) return;
  std::FILE*& file = files_[name];
  if (file == nullptr) file = std::fopen(absl::StrCat(path_, "/", name).c_str(), "wbe");
  if (file == nullptr ||
      (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size())) {
    FailWithErrno(name);
  }
  summary.file_bytes[name] += std::ssize(bytes);
}

void BundleFolder::AddStep(std::string_view name, std::string_view kind,
                           std::span<const Node* const> sources) {
  CompiledBundle::Step step{std::string(name), std::string(kind)};
  std::set<std::string_view> seen;
  std::map<const Node*, int> numbers;
  const auto add = [&](const Node* node) {
    CompiledBundle::Operator& op = step.operators.emplace_back(node->op_type());
    for (const Value* input : node->inputs()) {
      const auto earlier = numbers.find(input == nullptr ? nullptr : input->producer());
      if (earlier != numbers.end()) op.operands.push_back(earlier->second);
    }
    numbers.emplace(node, step.operators.size() - 1);
    const std::string_view label = node->name.empty() ? node->op_type() : node->name;
    if (seen.insert(label).second) step.nodes.emplace_back(label);
  };
  for (const Node* source : sources) {
    if (source->Is("Region", kSmeltDomain)) {
      std::ranges::for_each(AllNodes(*source->bodies()[0]), add);
    } else {
      add(source);
    }
  }
  summary.steps.push_back(std::move(step));
}

void BundleFolder::AddCall(std::string_view kernel, int64_t live_bytes) {
  if (summary.steps.empty()) {
    return status_.Update(absl::InvalidArgumentError("a backend must add a step before its calls"));
  }
  summary.steps.back().kernels.emplace_back(kernel);
  summary.steps.back().live_bytes = live_bytes;
}

void BundleFolder::Close() {
  for (const auto& [name, file] : files_) {
    if (file != nullptr && std::fclose(file) != 0) FailWithErrno(name);
  }
  files_.clear();
}

void BundleFolder::FailWithErrno(const std::string& name) {
  const int error = errno;
  status_.Update(absl::ErrnoToStatus(error, absl::StrCat("cannot write the bundle's ", name)));
}

}  // namespace smelt::server
