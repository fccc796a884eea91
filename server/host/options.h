// The typed values of a pass's or a backend's options.
#ifndef SERVER_HOST_OPTIONS_H_
#define SERVER_HOST_OPTIONS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/host/plugin_set.h"

namespace smelt::server {

class Options {
 public:
  // An option that is not `given` has its default.
  static absl::StatusOr<Options> Parse(const std::vector<LoadedOption>& declared,
                                       const std::map<std::string, std::string>& given);

  // Null unless it is declared with this type. A bool is an int64_t.
  template <typename T>
  const T* Find(std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? nullptr : std::get_if<T>(&found->second);
  }

 private:
  std::map<std::string, std::variant<int64_t, double, std::string>, std::less<>> values_;
};

}  // namespace smelt::server

#endif  // SERVER_HOST_OPTIONS_H_
