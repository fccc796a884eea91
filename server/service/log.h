// The daemon's log: one JSON object a line, on standard error.
#ifndef SERVER_SERVICE_LOG_H_
#define SERVER_SERVICE_LOG_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <variant>

namespace smelt::server {

enum class Severity { kInfo, kWarning, kError };

using LogField = std::pair<std::string_view, std::variant<std::string_view, int64_t, double>>;

// Until this is called nothing is written. gRPC's own messages join the log.
void StartLog();

// Text may hold any bytes. Empty text is left out.
void Log(Severity severity, std::string_view event, std::initializer_list<LogField> fields = {});

}  // namespace smelt::server

#endif  // SERVER_SERVICE_LOG_H_
