// A file is the magic, a version, the header's length, the header, and the elements. The header is
// a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
// An .npz file is a zip archive of those.

#include "sdk/cli/npy.h"

#include <fcntl.h>
#include <zip.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sdk/support/file.h"

namespace smelt::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
constexpr size_t kPieceBytes = 1 << 20;
constexpr size_t kLargestEntry = 2'000'000'000;

struct NpyType {
  std::string_view descr;  // without the byte order
  DLDataType type;
};

// numpy saves ml_dtypes' bfloat16 as two opaque bytes.
constexpr NpyType kTypes[] = {
    {"b1", {kDLBool, 8, 1}},    {"i1", {kDLInt, 8, 1}},    {"i2", {kDLInt, 16, 1}},
    {"i4", {kDLInt, 32, 1}},    {"i8", {kDLInt, 64, 1}},   {"u1", {kDLUInt, 8, 1}},
    {"u2", {kDLUInt, 16, 1}},   {"u4", {kDLUInt, 32, 1}},  {"u8", {kDLUInt, 64, 1}},
    {"f2", {kDLFloat, 16, 1}},  {"f4", {kDLFloat, 32, 1}}, {"f8", {kDLFloat, 64, 1}},
    {"V2", {kDLBfloat, 16, 1}},
};

absl::Status Damaged() { return absl::InvalidArgumentError("its header is damaged"); }

// What lies between `open` and `close` after `key`.
absl::StatusOr<std::string_view> Field(std::string_view header, std::string_view key, char open,
                                       char close) {
  const size_t at = header.find(key);
  const size_t begin = at == header.npos ? at : header.find(open, at + key.size());
  const size_t end = begin == header.npos ? begin : header.find(close, begin + 1);
  if (end == header.npos) return Damaged();
  return header.substr(begin + 1, end - begin - 1);
}

// Removes the header from the front of `file`, and returns it.
absl::StatusOr<std::string> TakeHeader(std::string& file) {
  if (!file.starts_with(kMagic) || file.size() < kMagic.size() + 6) {
    return absl::InvalidArgumentError("it is not a .npy file, as numpy.save writes one");
  }
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  const size_t start = kMagic.size() + 2 + length_bytes;
  uint32_t length = 0;
  std::memcpy(&length, &file[start - length_bytes], length_bytes);
  if (file.size() - start < length) return Damaged();
  std::string header = file.substr(start, length);
  file.erase(0, start + length);
  return header;
}

absl::StatusOr<Array> ParseNpy(std::string file) {
  ABSL_ASSIGN_OR_RETURN(const std::string header, TakeHeader(file));
  ABSL_ASSIGN_OR_RETURN(const std::string_view descr, Field(header, "'descr'", '\'', '\''));
  ABSL_ASSIGN_OR_RETURN(const std::string_view order, Field(header, "'fortran_order'", ':', ','));
  ABSL_ASSIGN_OR_RETURN(const std::string_view shape, Field(header, "'shape'", '(', ')'));
  const NpyType* type = std::find_if(std::begin(kTypes), std::end(kTypes), [&](const NpyType& t) {
    return !descr.empty() && t.descr == descr.substr(1);
  });
  if (type == std::end(kTypes)) {
    return absl::InvalidArgumentError(absl::StrCat("its type, ", descr, ", is not supported"));
  }

  Array array{.type = type->type, .bytes = std::move(file)};
  for (const std::string_view text : absl::StrSplit(shape, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(text, &array.shape.emplace_back())) return Damaged();
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(array.type, array.shape));
  if (bytes != std::ssize(array.bytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", array.bytes.size(), " bytes of data instead of ", bytes));
  }
  if (order.ends_with("True")) {
    int64_t stride = 1;
    for (const int64_t size : array.shape)
      array.strides.push_back(std::exchange(stride, stride * size));
  }
  if (descr.front() == '>') {
    const int element = array.type.bits / 8;
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += element) {
      std::reverse(at, at + element);
    }
  }
  return array;
}

// In pieces, since the size that an archive states may be false.
absl::StatusOr<Array> ParseEntry(zip_t* archive, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen_index(archive, index, 0),
                                                                zip_fclose);
  if (entry == nullptr) return absl::InvalidArgumentError(zip_strerror(archive));
  std::string file;
  std::string piece(kPieceBytes, '\0');
  while (const zip_int64_t count = zip_fread(entry.get(), piece.data(), piece.size())) {
    if (count < 0) return absl::InvalidArgumentError(zip_file_strerror(entry.get()));
    if (file.size() + count > kLargestEntry) return absl::InvalidArgumentError("it has over 2 GB");
    file.append(piece, 0, count);
  }
  return ParseNpy(std::move(file));
}

}  // namespace

absl::StatusOr<Array> ReadNpy(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(std::string file, ReadFile(path));
  absl::StatusOr<Array> array = ParseNpy(std::move(file));
  if (array.ok()) return array;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read ", path, ": ", array.status().message()));
}

absl::StatusOr<std::map<std::string, Array>> ReadNpz(const std::string& path) {
  ABSL_RETURN_IF_ERROR(File::Open(path, O_RDONLY).status());
  const std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (archive == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot read ", path, ": it is not a whole .npz file, as numpy.savez writes one"));
  }
  std::map<std::string, Array> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const std::string_view name =
        absl::StripSuffix(absl::NullSafeStringView(zip_get_name(archive.get(), index, 0)), ".npy");
    absl::StatusOr<Array> array = ParseEntry(archive.get(), index);
    if (!array.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot read \"", name, "\" in ", path, ": ", array.status().message()));
    }
    arrays[std::string(name)] = *std::move(array);
  }
  return arrays;
}

absl::Status WriteNpy(const std::string& path, const DLTensor& tensor) {
  const std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  const NpyType* type = std::find_if(std::begin(kTypes), std::end(kTypes), [&](const NpyType& t) {
    return t.type.code == tensor.dtype.code && t.type.bits == tensor.dtype.bits;
  });
  if (type == std::end(kTypes))
    return absl::UnimplementedError("a .npy file cannot hold this type");

  std::string header =
      absl::StrCat("{'descr': '<", type->descr, "', 'fortran_order': False, ", "'shape': (",
                   absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  const size_t unpadded = kMagic.size() + 4 + header.size() + 1;
  header.append(-unpadded % kHeaderAlignment, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(header.size()),
                                     static_cast<char>(header.size() >> 8)};

  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(tensor.dtype, shape));
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_WRONLY | O_CREAT | O_TRUNC));
  ABSL_RETURN_IF_ERROR(
      file.Write(absl::StrCat(kMagic, std::string_view(version_and_length, 4), header)));
  return file.Write({static_cast<const char*>(tensor.data), static_cast<size_t>(bytes)});
}

}  // namespace smelt::cli
