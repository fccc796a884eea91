// Where things lie in a store, be it a folder or a bucket:
//
//   v1/owners/OWNER/blobs/SHA256     whole, and checked against its name
//   v1/owners/OWNER/results/KEY      the SHA-256 of the rest, then a cached result
//   v1/owners/OWNER/chunks/NAME      the SHA-256 of the rest, then a blob's chunks; see
//   chunk_index.h v1/owners/OWNER/jobs/ID          likewise, a job's record v1/daemons/NAME
//   likewise, a daemon's last word on its unfinished jobs v1/mail/ID.WISH                  what
//   another daemon wants of a job's own v1/owners/OWNER/uploads/SHA256   the start of a blob;
//   locked while it grows   (folder only) v1/scratch/NAME/                 one daemon's jobs;
//   locked while it runs      (folder only) v1/boot                          the kernel's boot id
//   (folder only) v1/probe                         empty; shows that writing works again (bucket
//   only)
//
// OWNER is a digest of the identity, so no name from outside becomes a path. A file's modification
// time is that of its last use. A new format gets a new top folder, and both can share a store.
#ifndef SERVER_STORE_LAYOUT_H_
#define SERVER_STORE_LAYOUT_H_

#include <array>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "sdk/support/sha256.h"

namespace smelt::server::layout {

inline constexpr std::string_view kOwners = "v1/owners";
inline constexpr std::string_view kDaemons = "v1/daemons";
inline constexpr std::string_view kMail = "v1/mail";
inline constexpr std::string_view kScratch = "v1/scratch";
inline constexpr std::string_view kBoot = "v1/boot";
inline constexpr std::string_view kProbe = "v1/probe";

inline constexpr std::string_view kBlobs = "blobs";
inline constexpr std::string_view kResults = "results";
inline constexpr std::string_view kUploads = "uploads";
inline constexpr std::string_view kChunks = "chunks";
inline constexpr std::string_view kJobs = "jobs";
inline constexpr std::array kShelves = {kBlobs, kResults, kUploads, kChunks, kJobs};

inline std::string Owner(std::string_view identity) { return Sha256Of(identity).substr(0, 32); }

inline std::string Key(std::string_view owner, std::string_view shelf, std::string_view name) {
  return absl::StrCat(kOwners, "/", owner, "/", shelf, "/", name);
}

}  // namespace smelt::server::layout

#endif  // SERVER_STORE_LAYOUT_H_
