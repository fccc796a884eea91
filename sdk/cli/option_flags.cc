#include "sdk/cli/option_flags.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sdk/cli/npy.h"
#include "sdk/cli/size_flags.h"
#include "sdk/support/file.h"
#include "sdk/support/text_format.h"

namespace smelt::cli {
namespace {

// No pipeline's name has a '.' or a '/'.
absl::Status SetPipeline(const std::string& name_or_file, v1::JobOptions& options) {
  if (name_or_file.find_first_of("./") == std::string::npos) {
    options.set_pipeline_name(name_or_file);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(name_or_file));
  return ParseTextFormat(text, name_or_file, *options.mutable_pipeline());
}

absl::Status SetAssignments(const OptionFlags& flags, v1::JobOptions& options) {
  for (const std::string& text : flags.options) {
    const size_t sign = text.find('=');
    if (sign == 0 || sign == std::string::npos) return MalformedFlag("--option", "KEY=VALUE", text);
    (*options.mutable_options())[text.substr(0, sign)] = text.substr(sign + 1);
  }
  ABSL_RETURN_IF_ERROR(SetDims("--dim", flags.dims, *options.mutable_dims()));
  return SetShapes("--shape", flags.shapes, *options.mutable_shapes());
}

std::string TypeName(DLDataType type) {
  switch (type.code) {
    case kDLBool:
      return "bool";
    case kDLInt:
      return absl::StrCat("int", type.bits);
    case kDLUInt:
      return absl::StrCat("uint", type.bits);
    case kDLBfloat:
      return absl::StrCat("bfloat", type.bits);
    default:
      return absl::StrCat("float", type.bits);
  }
}

v1::TensorData ToTensorData(const Array& array) {
  v1::TensorData tensor;
  tensor.set_type(TypeName(array.type));
  tensor.mutable_shape()->Assign(array.shape.begin(), array.shape.end());
  if (array.strides.empty()) {
    tensor.set_data(array.bytes);
    return tensor;
  }
  const size_t width = array.type.bits / 8;
  for (size_t index = 0; index < array.bytes.size() / width; ++index) {
    size_t offset = 0;
    for (size_t axis = array.shape.size(), rest = index; axis-- > 0; rest /= array.shape[axis]) {
      offset += rest % array.shape[axis] * array.strides[axis];
    }
    tensor.mutable_data()->append(array.bytes, offset * width, width);
  }
  return tensor;
}

absl::Status SetVerification(const OptionFlags& flags, v1::JobOptions& options) {
  if (!flags.verify && !flags.tolerance && !flags.seed && flags.verify_inputs.empty() &&
      flags.verify_dims.empty())
    return absl::OkStatus();
  v1::Verification& verification = *options.mutable_verify();
  verification.set_seed(flags.seed.value_or(0));
  if (flags.tolerance) verification.set_tolerance(*flags.tolerance);
  for (const std::string& text : flags.verify_inputs) {
    const size_t sign = text.find('=');
    if (sign == std::string::npos) return MalformedFlag("--verify-input", "NAME=FILE.npy", text);
    ABSL_ASSIGN_OR_RETURN(const Array array, ReadNpy(text.substr(sign + 1)));
    (*verification.mutable_inputs())[text.substr(0, sign)] = ToTensorData(array);
  }
  return SetDims("--verify-dim", flags.verify_dims, *verification.mutable_dims());
}

absl::Status SetCalibration(const std::string& path, v1::JobOptions& options) {
  if (path.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(auto arrays, ReadNpz(path));
  if (arrays.empty()) return absl::InvalidArgumentError(absl::StrCat(path, " has no arrays"));
  for (auto& [name, array] : arrays)
    (*options.mutable_calibration())[name] = ToTensorData(std::exchange(array, {}));
  return absl::OkStatus();
}

// A backslash before a comma keeps it in the name.
void AddLists(const std::vector<std::string>& lists,
              google::protobuf::RepeatedPtrField<std::string>* names) {
  for (const std::string& list : lists) {
    std::string* name = nullptr;
    for (const std::string_view piece : absl::StrSplit(list, ',')) {
      if (name != nullptr && name->ends_with('\\')) {
        name->back() = ',';
      } else {
        name = names->Add();
      }
      name->append(piece);
    }
  }
}

// The parser has checked `text` against the flag's choices. Empty gives the unspecified value.
template <typename Enum>
Enum Choice(std::string_view text) {
  const auto* value =
      google::protobuf::GetEnumDescriptor<Enum>()->FindValueByName(absl::AsciiStrToUpper(text));
  return static_cast<Enum>(value != nullptr ? value->number() : 0);
}

uint32_t Saturated(int64_t count) { return std::min<int64_t>(count, INT32_MAX); }

}  // namespace

void OptionFlags::AddModelFlags(std::vector<Flag>& flags) {
  AddGroup(flags, "Model",
           {{"--dim", "NAME=N", &dims, "Fix a symbolic dimension"},
            {"--shape", "INPUT=1,3,640,640", &shapes, "Fix the shape of an input"},
            {"--separate-dim", "NAME", &separate_dims, "Dimensions of this name differ in size"},
            {"--inputs", "NAME,...", &inputs, "Start at these inner values"},
            {"--outputs", "NAME,...", &outputs, "Keep only what these values need"},
            {"--freeze-initializers", "", &freeze_initializers,
             "Treat initializers that are also inputs as constants"}});
}

void OptionFlags::AddTo(std::vector<Flag>& flags) {
  AddGroup(flags, "Passes",
           {{.names = "-O",
             .value = &level,
             .help = "0: only what is needed, 1: exact rewrites, 2 (the default): also those that "
                     "change rounding, 3: also costlier searches",
             .choices = {"0", "1", "2", "3"}},
            {"--pipeline", "NAME|FILE", &pipeline, "A named pipeline, or a .txtpb file"},
            {"--enable", "PASS", &enable, "Run this pass, stage.pass, stage, or all"},
            {"--disable", "PASS", &disable, "Skip it"},
            {.names = "--mode",
             .value = &mode,
             .help = "With train, initializers stay as named parameters",
             .choices = {"infer", "train"}},
            {"--option", "KEY=VALUE", &options, "Set pass.option or backend.option"}});
  AddModelFlags(flags);
  AddGroup(flags, "Precision",
           {{.names = "--precision",
             .value = &precision,
             .help = "Narrow the layers to this; with --tolerance, all that it allows",
             .choices = {"f32", "bf16", "f16", "tf32", "int8", "int4"}},
            {"--calibrate", "FILE.npz", &calibration,
             "Real inputs by name, with the samples along the first axis"}});
  AddGroup(flags, "Checking",
           {{"--verify", "", &verify, "Compare the result's outputs with the original's"},
            {"--tolerance", "X", &tolerance, "Verify, and allow this relative L2 error"},
            {"--seed", "N", &seed, "Verify, on inputs made from this seed"},
            {"--verify-input", "NAME=FILE.npy", &verify_inputs, "Verify, with this for an input"},
            {"--verify-dim", "NAME=N", &verify_dims, "Verify, at this size of a dimension"},
            {"--dump-before", "PASS", &dump_before, "Save the graph before it, in --debug-dir"},
            {"--dump-after", "PASS", &dump_after, "Save the graph after it"},
            {"--stop-after", "N", &stop_after, "Run only the first N passes"}});
}

absl::StatusOr<v1::JobOptions> OptionFlags::ToOptions() const {
  v1::JobOptions job;
  ABSL_RETURN_IF_ERROR(SetAssignments(*this, job));
  if (!pipeline.empty()) {
    ABSL_RETURN_IF_ERROR(SetPipeline(pipeline, job));
  }
  job.set_level(Choice<v1::Level>("O" + level));
  job.set_mode(Choice<v1::Mode>(mode));
  job.set_precision(Choice<v1::Precision>(precision));
  AddLists(enable, job.mutable_enable());
  AddLists(disable, job.mutable_disable());
  AddLists(inputs, job.mutable_inputs());
  AddLists(outputs, job.mutable_outputs());
  AddLists(dump_before, job.mutable_dump_before());
  AddLists(dump_after, job.mutable_dump_after());
  job.mutable_separate_dims()->Assign(separate_dims.begin(), separate_dims.end());
  job.set_freeze_initializers(freeze_initializers);
  ABSL_RETURN_IF_ERROR(SetVerification(*this, job));
  ABSL_RETURN_IF_ERROR(SetCalibration(calibration, job));
  if (stop_after) job.set_stop_after(Saturated(*stop_after));
  if (opset) job.set_opset(Saturated(*opset));
  if (fallbacks.size() > 1) return UsageError("--fallback takes one backend, and is given twice");
  if (!fallbacks.empty()) job.set_fallback(fallbacks[0]);
  return job;
}

}  // namespace smelt::cli
