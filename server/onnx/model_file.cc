#include "server/onnx/model_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#undef MAP_TYPE  // also a keyword of ONNX's parser

#include <array>
#include <climits>
#include <cstdint>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "onnx/defs/parser.h"
#include "sdk/support/file.h"
#include "server/onnx/errors.h"

namespace smelt::server {
namespace {

using ::google::protobuf::internal::WireFormatLite;
using ::google::protobuf::io::CodedInputStream;
using ::google::protobuf::io::CodedOutputStream;

// Anything smaller is left to protobuf. Shape operands, which libonnx may need to read, are.
constexpr size_t kLargeField = 2048;
constexpr int kMaxNesting = 100;

enum class Message { kModel, kGraph, kNode, kAttribute, kTensor, kPayload };

struct Path {
  Message parent;
  int field;
  Message child;
};

// The ways down to weights. Packed floats and doubles have the same bytes as raw data.
constexpr auto kPaths = std::to_array<Path>({
    {Message::kModel, onnx::ModelProto::kGraphFieldNumber, Message::kGraph},
    {Message::kGraph, onnx::GraphProto::kNodeFieldNumber, Message::kNode},
    {Message::kGraph, onnx::GraphProto::kInitializerFieldNumber, Message::kTensor},
    {Message::kNode, onnx::NodeProto::kAttributeFieldNumber, Message::kAttribute},
    {Message::kAttribute, onnx::AttributeProto::kTFieldNumber, Message::kTensor},
    {Message::kAttribute, onnx::AttributeProto::kGFieldNumber, Message::kGraph},
    {Message::kTensor, onnx::TensorProto::kRawDataFieldNumber, Message::kPayload},
    {Message::kTensor, onnx::TensorProto::kFloatDataFieldNumber, Message::kPayload},
    {Message::kTensor, onnx::TensorProto::kDoubleDataFieldNumber, Message::kPayload},
});

absl::Status Malformed() { return Invalid("the file is not an ONNX model, or is corrupt"); }

// Appends `message`, a part of `file`, to `out`, with references in place of large payloads.
absl::Status Skim(std::string_view file, std::string_view message, Message kind, int depth,
                  std::string& out) {
  if (depth > kMaxNesting) return Invalid("the model's subgraphs are nested too deeply");
  CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()),
                      static_cast<int>(message.size()));
  onnx::TensorProto reference;
  for (size_t start = 0; start < message.size(); start = in.CurrentPosition()) {
    const uint32_t tag = in.ReadTag();
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    const Path* path = nullptr;
    uint32_t size = 0;
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&in, tag)) return Malformed();
    } else {
      if (!in.ReadVarint32(&size)) return Malformed();
      const size_t end = size_t{size} + in.CurrentPosition();
      // Every writer starts a model with its IR version.
      if (end > message.size() && kind == Message::kModel && file.starts_with('\x08')) {
        return Invalid("the file is truncated: it has ", file.size(),
                       " bytes, but the model takes at least ", end);
      }
      if (!in.Skip(static_cast<int>(size))) return Malformed();
      for (const Path& known : kPaths) {
        if (size >= kLargeField && known.parent == kind && known.field == field) path = &known;
      }
    }
    const std::string_view content = message.substr(in.CurrentPosition() - size, size);
    if (path == nullptr) {
      out += message.substr(start, in.CurrentPosition() - start);
    } else if (path->child == Message::kPayload) {
      SetExternal(reference, kModelItself, content.data() - file.data(), size);
    } else {
      std::string child;
      ABSL_RETURN_IF_ERROR(Skim(file, content, path->child, depth + 1, child));
      absl::StrAppend(&out, FieldHeader(field, child.size()), child);
    }
  }
  out += reference.SerializeAsString();  // last, so that it overrides an explicit "not external"
  return absl::OkStatus();
}

absl::Status RefuseLookalikes(std::string_view bytes, std::string_view what) {
  if (bytes.empty()) return Invalid(what, " is empty");
  if (bytes.starts_with("version https://git-lfs")) {
    return Invalid(what, " is a git-lfs pointer, not the file itself: run `git lfs pull`");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SharedBytes> MapFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  const auto size = static_cast<size_t>(file.Size());
  if (size == 0) return SharedBytes();
  void* memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (memory == MAP_FAILED) return FileError("map", path);
  return SharedBytes{{static_cast<const char*>(memory), size},
                     std::shared_ptr<void>(memory, [size](void* at) { munmap(at, size); })};
}

absl::StatusOr<onnx::ModelProto> ParseSkeleton(std::string_view bytes) {
  ABSL_RETURN_IF_ERROR(RefuseLookalikes(bytes, "the model file"));
  if (bytes.size() > INT_MAX) {
    return Invalid("an ONNX file holds at most 2 GB: save the model with external data");
  }
  std::string skeleton;
  ABSL_RETURN_IF_ERROR(Skim(bytes, bytes, Message::kModel, 0, skeleton));
  onnx::ModelProto model;
  if (!model.ParseFromString(skeleton)) return Malformed();
  if (!model.has_graph())
    return Invalid("the file is not an ONNX model, or is truncated: no graph");
  return model;
}

absl::StatusOr<onnx::ModelProto> ParseText(std::string_view text) {
  ABSL_RETURN_IF_ERROR(RefuseLookalikes(text, "the model file"));
  constexpr std::string_view kWhat = "the file is not a model in ONNX's text syntax";
  if (text.find('\0') != std::string_view::npos) return Invalid(kWhat, ": it is not UTF-8 text");
  const std::string source(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  onnx::ModelProto model;
  onnx::Common::Status parsed;
  ABSL_RETURN_IF_ERROR(
      Guarded(kWhat, [&] { parsed = onnx::OnnxParser(source.c_str()).Parse(model); }));
  if (!parsed.IsOK()) return Invalid(kWhat, ": ", parsed.ErrorMessage());
  return model;
}

absl::StatusOr<SharedBytes> ExternalData::Find(const onnx::TensorProto& tensor, size_t size) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = size;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    uint64_t* number = entry.key() == "offset"   ? &offset
                       : entry.key() == "length" ? &length
                                                 : nullptr;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number)) {
      return Invalid("its external data has the ", entry.key(), " ", Quoted(entry.value()));
    }
  }
  // Some writers put 0 for "as long as it takes".
  if (length != size && length != 0) {
    return Invalid("it has ", length, " bytes of data, but its type and shape take ", size);
  }
  const std::string what = absl::StrCat("the external-data file ", Quoted(location));
  if (!mapped_.contains(location)) {
    const auto path = paths_.find(location);
    if (path == paths_.end()) return Invalid(what, " is missing");
    ABSL_ASSIGN_OR_RETURN(SharedBytes file, MapFile(path->second));
    if (size > 0) {
      ABSL_RETURN_IF_ERROR(RefuseLookalikes(file.view, what));
    }
    mapped_[location] = std::move(file);
  }
  const SharedBytes& file = mapped_[location];
  if (offset > file.view.size() || size > file.view.size() - offset) {
    return Invalid(what, " is truncated: it has ", file.view.size(), " bytes, but ", size,
                   " are needed at offset ", offset);
  }
  return SharedBytes{file.view.substr(offset, size), file.owner};
}

void SetExternal(onnx::TensorProto& tensor, std::string_view location, size_t offset, size_t size) {
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  auto add = [&](std::string_view key, const absl::AlphaNum& value) {
    onnx::StringStringEntryProto* entry = tensor.add_external_data();
    entry->set_key(key);
    entry->set_value(value.Piece());
  };
  add("location", location);
  add("offset", offset);
  add("length", size);
}

std::string FieldHeader(int field, size_t size) {
  std::array<uint8_t, 16> bytes{};
  uint8_t* end = WireFormatLite::WriteTagToArray(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED,
                                                 bytes.data());
  return {bytes.data(), CodedOutputStream::WriteVarint64ToArray(size, end)};
}

}  // namespace smelt::server
