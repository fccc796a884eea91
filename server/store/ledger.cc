#include "server/store/ledger.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/store/layout.h"

namespace smelt::server {
namespace {

// How long the writes of other processes may go unnoticed.
constexpr absl::Duration kRecountPeriod = absl::Minutes(1);

// Whole blocks, so that the limits also bound the number of files.
int64_t OnDisk(int64_t bytes) {
  constexpr int64_t kBlock = 4096;
  return (bytes / kBlock + 1) * kBlock;
}

std::vector<std::string> NamesIn(const std::string& path) {
  std::vector<std::string> names;
  DIR* folder = opendir(path.c_str());
  if (folder == nullptr) return names;
  while (const dirent* entry = readdir(folder)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(folder);
  return names;
}

bool UnusedSince(const std::string& path, absl::Time time) {
  struct stat info = {};
  return stat(path.c_str(), &info) == 0 && absl::TimeFromTimespec(info.st_mtim) <= time;
}

}  // namespace

struct Ledger::Entry {
  absl::Time used;
  int64_t bytes;
  const std::string* owner;
  std::string path;
};

absl::Status Ledger::Reserve(const std::string& owner, int64_t bytes) {
  if (TryReserve(owner, bytes)) return absl::OkStatus();
  // Evict nothing for a file that can never fit.
  if (bytes < limits_.quota_bytes) {
    int64_t room = limits_.quota_bytes - OnDisk(bytes);
    {
      const absl::MutexLock lock(mutex_);
      room -= accounts_[owner].reserved;
    }
    Recount({owner}, room);
    if (TryReserve(owner, bytes)) return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "a file of ", bytes, " bytes does not fit this identity's quota of ", limits_.quota_bytes,
      " bytes beside the files that it used in the last ", absl::FormatDuration(limits_.lease)));
}

bool Ledger::TryReserve(const std::string& owner, int64_t bytes) {
  const absl::MutexLock lock(mutex_);
  Account& account = accounts_[owner];
  const int64_t room = limits_.quota_bytes - account.stored - account.reserved;
  if (limits_.quota_bytes > 0 && OnDisk(bytes) > room) return false;
  account.reserved += OnDisk(bytes);
  return true;
}

void Ledger::Settle(const std::string& owner, int64_t reserved, int64_t kept) {
  const absl::MutexLock lock(mutex_);
  Account& account = accounts_[owner];
  account.reserved -= OnDisk(reserved);
  if (kept > 0) account.stored += OnDisk(kept);
}

void Ledger::Trim() {
  const int64_t capacity =
      limits_.capacity_bytes > 0 ? limits_.capacity_bytes : std::numeric_limits<int64_t>::max();
  const bool full = bytes() > capacity;
  {
    const absl::MutexLock lock(mutex_);
    if (!full && absl::Now() < last_trim_ + kRecountPeriod) return;
    last_trim_ = absl::Now();
  }
  Recount(NamesIn(absl::StrCat(root_, "/", layout::kOwners)), capacity);
}

std::vector<Ledger::Entry> Ledger::List(const std::vector<std::string>& owners) const {
  std::vector<Entry> entries;
  for (const std::string& owner : owners) {
    for (const std::string_view shelf : layout::kShelves) {
      const std::string folder = absl::StrCat(root_, "/", layout::Key(owner, shelf, ""));
      for (const std::string& name : NamesIn(folder)) {
        std::string path = folder + name;
        struct stat info = {};
        if (stat(path.c_str(), &info) != 0) continue;
        entries.push_back(
            {absl::TimeFromTimespec(info.st_mtim), OnDisk(info.st_size), &owner, std::move(path)});
      }
    }
  }
  return entries;
}

void Ledger::Recount(const std::vector<std::string>& owners, int64_t limit) {
  std::vector<Entry> entries = List(owners);
  std::map<std::string, int64_t> stored;
  int64_t total = 0;
  for (const Entry& entry : entries) {
    stored[*entry.owner] += entry.bytes;
    total += entry.bytes;
  }

  int64_t evicted = 0;
  if (total > limit) {
    // A tenth to spare, or every new file would cost another count.
    const int64_t goal = limit - limit / 10;
    const absl::Time lease_start = absl::Now() - limits_.lease;
    std::ranges::sort(entries, {}, &Entry::used);
    for (const Entry& entry : entries) {
      if (total <= goal || entry.used > lease_start) break;
      if (!UnusedSince(entry.path, entry.used) || unlink(entry.path.c_str()) != 0) continue;
      stored[*entry.owner] -= entry.bytes;
      total -= entry.bytes;
      ++evicted;
    }
  }

  const absl::MutexLock lock(mutex_);
  evictions_ += evicted;
  for (const std::string& owner : owners) accounts_[owner].stored = stored[owner];
}

int64_t Ledger::bytes() const {
  const absl::MutexLock lock(mutex_);
  int64_t total = 0;
  for (const auto& [owner, account] : accounts_) total += account.stored;
  return total;
}

int64_t Ledger::evictions() const {
  const absl::MutexLock lock(mutex_);
  return evictions_;
}

}  // namespace smelt::server
