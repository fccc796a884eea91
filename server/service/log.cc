#include "server/service/log.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/time/clock.h"

namespace smelt::server {
namespace {

constexpr size_t kLongestText = 2000;

std::atomic<bool> started = false;

class LibrarySink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() == absl::LogSeverity::kInfo) return;
    Log(Severity::kWarning, "library", {{"message", entry.text_message()}});
  }
};

}  // namespace

void StartLog() {
  started = true;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  static auto* const sink = new LibrarySink;  // gRPC's threads may log during exit
  absl::AddLogSink(sink);
}

void Log(Severity severity, std::string_view event, std::initializer_list<LogField> fields) {
  if (!started) return;
  constexpr std::array kLevels = {"info", "warning", "error"};
  using Json = nlohmann::ordered_json;
  Json line;
  line["time"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  line["level"] = kLevels[static_cast<int>(severity)];
  line["event"] = event;
  for (const auto& [name, value] : fields) {
    if (const auto* text = std::get_if<std::string_view>(&value)) {
      if (!text->empty()) line[name] = text->substr(0, kLongestText);
    } else {
      std::visit([&](auto number) { line[name] = number; }, value);
    }
  }
  const std::string text = line.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace smelt::server
