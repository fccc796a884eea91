// The sections of the report's page that show a bundle.
#ifndef SDK_CLI_HTML_SECTIONS_H_
#define SDK_CLI_HTML_SECTIONS_H_

#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "smelt/v1/report.pb.h"

namespace smelt::cli {

// For an element's text; never for an attribute.
inline std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string Memory(const v1::BundleSummary& bundle);
std::string Kernels(const v1::BundleSummary& bundle);

}  // namespace smelt::cli

#endif  // SDK_CLI_HTML_SECTIONS_H_
