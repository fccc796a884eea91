// Counts the bytes in a store's folder, and evicts the least recently used files.
#ifndef SERVER_STORE_LEDGER_H_
#define SERVER_STORE_LEDGER_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace smelt::server {

// 0 bytes means no limit.
struct StoreLimits {
  // Leased files can keep the store above this for a while.
  int64_t capacity_bytes = 0;
  // For one identity. A file that would pass it, after eviction, is refused.
  int64_t quota_bytes = 0;
  // No file is evicted this soon after its last use.
  absl::Duration lease;
};

// The folder is the truth, and other processes may share it: the counts are estimates that say when
// to look, and every look corrects them.
class Ledger {
 public:
  Ledger(std::string root, const StoreLimits& limits) : root_(std::move(root)), limits_(limits) {}

  // Sets room aside for a file, within the owner's quota.
  absl::Status Reserve(const std::string& owner, int64_t bytes);
  // Ends a reservation, which left `kept` bytes in the folder.
  void Settle(const std::string& owner, int64_t reserved, int64_t kept);

  // Brings the store under its capacity. Costs next to nothing when there is nothing to do.
  void Trim();

  int64_t bytes() const;
  int64_t evictions() const;

 private:
  struct Account {
    int64_t stored = 0;
    int64_t reserved = 0;
  };
  struct Entry;

  std::vector<Entry> List(const std::vector<std::string>& owners) const;
  // Counts the files of `owners` afresh, and evicts if they hold more than `limit` bytes.
  void Recount(const std::vector<std::string>& owners, int64_t limit);
  bool TryReserve(const std::string& owner, int64_t bytes);

  const std::string root_;
  const StoreLimits limits_;
  mutable absl::Mutex mutex_;
  std::map<std::string, Account> accounts_;
  int64_t evictions_ = 0;
  absl::Time last_trim_ = absl::InfinitePast();
};

}  // namespace smelt::server

#endif  // SERVER_STORE_LEDGER_H_
