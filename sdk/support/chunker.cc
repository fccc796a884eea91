#include "sdk/support/chunker.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "absl/status/status_macros.h"

namespace smelt {
namespace {

// One place in 65,536 is a cut. The hash's high bits are those that depend on all its 64 bytes.
constexpr uint64_t kCutBelow = uint64_t{1} << 48;

const std::array<uint64_t, 256>& Gears() {
  static const auto kGears = [] {
    std::array<uint64_t, 256> gears;
    for (size_t i = 0; i < gears.size(); ++i) {
      const auto byte = static_cast<uint8_t>(i);
      gears[i] = XXH3_64bits(&byte, 1);
    }
    return gears;
  }();
  return kGears;
}

}  // namespace

size_t Chunker::FindEnd(std::string_view bytes) {
  const uint64_t* gears = Gears().data();
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  const size_t room = kLargest - open_.size();
  const size_t end = std::min(bytes.size(), room);
  uint64_t rolling = rolling_;
#pragma GCC unroll 8
  for (size_t i = kSmallest - std::min(kSmallest, open_.size()); i < end; ++i) {
    rolling = 2 * rolling + gears[data[i]];
    if (rolling < kCutBelow) [[unlikely]]
      return i + 1;
  }
  rolling_ = rolling;
  return end == room ? end : std::string_view::npos;
}

absl::Status Chunker::Emit(std::string_view chunk) {
  absl::Status status = sink_(XXH3_64bits(chunk.data(), chunk.size()), chunk);
  open_.clear();
  rolling_ = 0;
  return status;
}

absl::Status Chunker::Add(std::string_view bytes) {
  for (size_t end = 0; (end = FindEnd(bytes)) != std::string_view::npos; bytes.remove_prefix(end)) {
    const std::string_view rest = bytes.substr(0, end);
    ABSL_RETURN_IF_ERROR(Emit(open_.empty() ? rest : open_.append(rest)));
  }
  open_ += bytes;
  return absl::OkStatus();
}

absl::Status Chunker::Finish() { return open_.empty() ? absl::OkStatus() : Emit(open_); }

}  // namespace smelt
