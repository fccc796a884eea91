#include "sdk/cli/input_flags.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sdk/cli/size_flags.h"
#include "sdk/support/command_line.h"

namespace smelt::cli {

absl::Status ReadInputs(const rt::Bundle& bundle, const std::vector<std::string>& files,
                        Feeds& feeds) {
  for (const std::string& text : files) {
    size_t sign = text.find('=');
    if (sign == text.npos) return UsageError(absl::StrCat("'", text, "' is not NAME=FILE.npy"));
    // Both a name and a path may hold a '='.
    for (const SmeltRtTensorInfo* input : bundle.inputs()) {
      const std::string start = absl::StrCat(input->name, "=");
      if (text.starts_with(start)) sign = start.size() - 1;
    }
    ABSL_ASSIGN_OR_RETURN(Array array, ReadNpy(text.substr(sign + 1)));
    ABSL_RETURN_IF_ERROR(feeds.Give(text.substr(0, sign), std::move(array)));
  }
  return absl::OkStatus();
}

absl::Status InventInputs(const std::string& folder, const std::vector<std::string>& dims,
                          const std::vector<std::string>& shapes, Feeds& feeds) {
  v1::MeasureOptions sizes;
  ABSL_RETURN_IF_ERROR(SetDims("--dim", dims, *sizes.mutable_dims()));
  ABSL_RETURN_IF_ERROR(SetShapes("--shape", shapes, *sizes.mutable_shapes()));
  for (const auto& [input, shape] : sizes.shapes()) {
    ABSL_RETURN_IF_ERROR(feeds.GiveShape(input, {shape.sizes().begin(), shape.sizes().end()}));
  }
  return feeds.Invent(folder, {sizes.dims().begin(), sizes.dims().end()});
}

}  // namespace smelt::cli
