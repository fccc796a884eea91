#include "sdk/client/model_destination.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sdk/client/external_locations.h"
#include "sdk/client/replacement.h"

namespace smelt {
namespace {

namespace fs = std::filesystem;

// Followed by the digest of what precedes it.
constexpr std::string_view kMark = "\nsmelt-weights:sha256:";
constexpr int64_t kDigits = 64;
constexpr size_t kDigitsInName = 12;
constexpr size_t kLongestStem = 230;  // leaves room for the rest in a name's 255 bytes
constexpr std::string_view kEnding = ".data";

// Whether writing `path` replaces `real`, and not only a link to it.
bool Replaces(const fs::path& path, const fs::path& real) {
  std::error_code ignored;
  return !fs::is_symlink(path, ignored) && fs::weakly_canonical(path, ignored) == real;
}

// Empty unless Smelt wrote the file.
std::string MarkedDigest(const fs::path& path) {
  constexpr int64_t kBytes = std::ssize(kMark) + kDigits;
  std::error_code ignored;
  if (!fs::is_regular_file(fs::symlink_status(path, ignored))) return "";
  const absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  std::string end;
  const bool has_mark = file.ok() && file->Seek(file->Size() - kBytes).ok() &&
                        file->Read(kBytes, end).ok() && end.starts_with(kMark);
  return has_mark ? end.substr(kMark.size()) : "";
}

absl::Status Mark(const fs::path& path, std::string_view digest) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_WRONLY | O_APPEND));
  return file.Write(absl::StrCat(kMark, digest));
}

// None for what is no model.
absl::StatusOr<std::set<fs::path>> DataFilesOf(const fs::path& model) {
  std::set<fs::path> paths;
  std::error_code ignored;
  if (!fs::is_regular_file(model, ignored)) return paths;
  ABSL_ASSIGN_OR_RETURN(const auto locations, ExternalLocations(model, IsTextModel(model)));
  for (const std::string& location : locations) {
    if (StaysInFolder(location)) paths.insert((model.parent_path() / location).lexically_normal());
  }
  return paths;
}

class Replacement {
 public:
  Replacement(const Staging& staging, const std::string& name, std::string_view data_digest,
              const ModelFiles& input)
      : staged_(fs::path(staging.staged()) / name),
        folder_(staging.folder()),
        name_(name),
        data_digest_(data_digest),
        input_(input) {}

  absl::Status Run(PlacedModel& placed) {
    std::error_code error;
    folder_ = fs::canonical(folder_, error);
    errno = error.value();
    if (error) return FileError("write", name_);
    model_ = folder_ / name_;
    old_model_ = Permissions::Of(model_);
    old_bytes_ = old_model_ ? fs::file_size(model_, error) : 0;
    old_data_ = DataFilesOf(model_).value_or(std::set<fs::path>());
    replaces_input_ = Replaces(model_, input_.model);

    if (!data_digest_.empty()) placed.data_file = ChooseDataName();
    ABSL_RETURN_IF_ERROR(Place(placed.data_file));
    if (!old_model_) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(SyncFolder(folder_));
    RemoveStaleData(placed);
    return absl::OkStatus();
  }

 private:
  std::string PlainName() const { return absl::StrCat(name_, kEnding); }

  // Whole characters only.
  std::string Stem() const {
    size_t end = std::min(name_.size(), kLongestStem);
    while ((name_[end] & 0xC0) == 0x80) --end;
    return name_.substr(0, end) + ".";
  }

  // Even where OUT.data has gone, a copy of the model in place may still name it.
  std::string ChooseDataName() const {
    std::error_code ignored;
    const fs::path plain = folder_ / PlainName();
    const bool is_first = old_bytes_ == 0 &&
                          fs::symlink_status(plain, ignored).type() == fs::file_type::not_found &&
                          !Readers(ListFolder(folder_)).contains(plain);
    if (is_first || MarkedDigest(plain) == data_digest_) return PlainName();
    return absl::StrCat(Stem(), data_digest_.substr(0, kDigitsInName), kEnding);
  }

  // No more than any of the files that held the old weights allowed.
  std::optional<Permissions> DataPermissions(const std::string& data_file) const {
    std::optional<Permissions> least = Permissions::Of(folder_ / data_file);
    for (const fs::path& path : old_data_) {
      const std::optional<Permissions> own = Permissions::Of(path);
      if (!least) least = own;
      if (own) least->mode &= own->mode;
    }
    return least ? least : old_model_;
  }

  absl::Status Place(const std::string& data_file) const {
    if (!data_file.empty() && data_file != PlainName()) {
      ABSL_RETURN_IF_ERROR(RenameDataIn(staged_, data_file));
    }
    ABSL_RETURN_IF_ERROR(ReadyToReplace(staged_, old_model_));
    if (!data_file.empty()) {
      const fs::path data = staged_.parent_path() / PlainName();
      ABSL_RETURN_IF_ERROR(ReadyToReplace(data, DataPermissions(data_file)));
      ABSL_RETURN_IF_ERROR(Rename(data, folder_ / data_file));
      if (old_model_) {
        ABSL_RETURN_IF_ERROR(SyncFolder(folder_));
      }
    }
    return Rename(staged_, model_);
  }

  // Also what an earlier run left, because it was cut short or a copy needed it.
  std::set<fs::path> StaleData(const std::vector<fs::path>& neighbours) const {
    std::set<fs::path> stale = old_data_;
    for (const fs::path& path : neighbours) {
      const std::string name = path.filename();
      if (!name.starts_with(Stem()) || !name.ends_with(kEnding)) continue;
      const std::string digest = MarkedDigest(path).substr(0, kDigitsInName);
      if (!digest.empty() &&
          (name == PlainName() || name == absl::StrCat(Stem(), digest, kEnding))) {
        stale.insert(path);
      }
    }
    return stale;
  }

  // The model that names each data file, among those beside ours. One that cannot be read may name
  // any, and has the empty key.
  std::map<fs::path, std::string> Readers(const std::vector<fs::path>& neighbours) const {
    std::map<fs::path, std::string> readers;
    std::error_code ignored;
    for (const fs::path& path : neighbours) {
      if (path == model_ || !MarkedDigest(path).empty()) continue;
      std::set<fs::path> if_unreadable;
      if (absl::StrContainsIgnoreCase(path.filename().native(), ".onnx")) if_unreadable.emplace();
      for (const fs::path& data : DataFilesOf(path).value_or(if_unreadable)) {
        readers.emplace(data.empty() ? data : fs::weakly_canonical(data, ignored), path.filename());
      }
    }
    if (replaces_input_) return readers;
    for (const auto& [location, data] : input_.external_data) readers.emplace(data, input_.model);
    return readers;
  }

  void RemoveStaleData(PlacedModel& placed) const {
    const std::vector<fs::path> neighbours = ListFolder(folder_);
    std::set<fs::path> stale = StaleData(neighbours);
    stale.erase(folder_ / placed.data_file);
    if (stale.empty()) return;
    const std::map<fs::path, std::string> readers = Readers(neighbours);
    for (const fs::path& path : stale) {
      std::error_code ignored;
      if (!fs::exists(path, ignored)) continue;
      auto reader = readers.find(fs::weakly_canonical(path, ignored));
      if (reader == readers.end()) reader = readers.find({});
      const bool is_ours = path.parent_path() == folder_ && !MarkedDigest(path).empty();
      if (is_ours && reader == readers.end() && unlink(path.c_str()) == 0) continue;
      if (!old_data_.contains(path)) continue;
      placed.notes.push_back(absl::StrCat(
          name_, " no longer uses ", path.lexically_relative(folder_).native(), ", which stays",
          reader != readers.end() ? " for " + reader->second
          : is_ours               ? ""
                                  : " because Smelt did not write it"));
    }
  }

  const fs::path staged_;
  fs::path folder_;
  const std::string& name_;
  const std::string_view data_digest_;
  const ModelFiles& input_;

  fs::path model_;
  std::optional<Permissions> old_model_;
  uintmax_t old_bytes_ = 0;
  std::set<fs::path> old_data_;
  bool replaces_input_ = false;
};

}  // namespace

absl::StatusOr<Staging> StageModel(const std::string& path, const ModelFiles& input) {
  if (IsTextModel(path)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the result is a binary model, so ", path, " should end in .onnx"));
  }
  for (const auto& [location, data] : input.external_data) {
    if (!Replaces(path, input.model) && (Replaces(path, data) || Replaces(path + ".data", data))) {
      return absl::FailedPreconditionError(absl::StrCat("writing ", path, " would overwrite \"",
                                                        location,
                                                        "\", which holds the input's weights"));
    }
  }
  return Staging::OpenBeside(path);
}

std::vector<std::string> FilesOfModel(const std::string& path) {
  const std::set<fs::path> data = DataFilesOf(path).value_or(std::set<fs::path>());
  std::vector<std::string> files(data.begin(), data.end());
  files.push_back(path);
  return files;
}

absl::Status RenameDataIn(const std::string& model, const std::string& data_file) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(model));
  ABSL_ASSIGN_OR_RETURN(const std::string renamed, WithLocation(bytes, data_file));
  return WriteFile(model, renamed);
}

absl::StatusOr<PlacedModel> CommitModel(Staging& staging, const std::string& name,
                                        std::string_view data_digest, const ModelFiles& input) {
  PlacedModel placed;
  if (!data_digest.empty()) {
    placed.data_file = absl::StrCat(name, kEnding);
    ABSL_RETURN_IF_ERROR(Mark(fs::path(staging.staged()) / placed.data_file, data_digest));
  }
  ABSL_RETURN_IF_ERROR(
      staging.Commit([&] { return Replacement(staging, name, data_digest, input).Run(placed); }));
  return placed;
}

}  // namespace smelt
