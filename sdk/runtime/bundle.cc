#include "sdk/runtime/bundle.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "sdk/runtime/failure.h"
#include "sdk/runtime/machine.h"

namespace smelt::runtime {
namespace {

[[noreturn]] void Invalid(const std::string& problem) {
  throw Failure(SMELT_RT_INVALID_BUNDLE, problem);
}

bool WantsGuardPages() {
  const char* value = std::getenv("SMELT_GUARD_PAGES");
  return value != nullptr && std::strcmp(value, "1") == 0;
}

void CheckIsFolder(const std::string& path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0) Invalid(std::strerror(errno));
  if (!S_ISDIR(status.st_mode)) Invalid("a bundle is a folder that `smelt compile` writes");
}

void CheckFileSize(const std::string& folder, const std::string& name, int64_t bytes) {
  struct stat status;
  if (stat((folder + '/' + name).c_str(), &status) != 0)
    Invalid(name + ": " + std::strerror(errno));
  if (status.st_size != bytes) {
    Invalid(name + " has " + std::to_string(status.st_size) + " bytes instead of " +
            std::to_string(bytes) + "; copy or compile the bundle again");
  }
}

// dlopen answers a path that it has seen with the library that it has, even if the model has been
// compiled again since. So each load spells its number into the path, in "/" and "/.".
std::string UnseenSpelling(std::string folder) {
  static std::atomic<uint64_t> loads = 0;
  // Those that the caller wrote would count as digits of the number.
  while (folder.ends_with('/') || folder.ends_with("/.")) folder.pop_back();
  for (uint64_t bits = loads++; bits != 0; bits >>= 1) folder += bits & 1 ? "/." : "/";
  return folder;
}

}  // namespace

Bundle::Bundle(const std::string& folder, bool is_part) : guarded_(WantsGuardPages()) {
  CheckIsFolder(folder);
  manifest_ = ReadManifest(folder + "/manifest.json");
  CheckProcessor(manifest_.target, manifest_.features);
  for (const auto& [name, bytes] : manifest_.files) CheckFileSize(folder, name, bytes);
  if (is_part && !manifest_.parts.empty()) Invalid("a part has parts of its own");
  const std::string inside = folder + '/';
  for (const std::string& part : manifest_.parts)
    parts_.push_back(std::make_shared<Bundle>(inside + part, true));
  if (!manifest_.weights.empty()) MapWeights(folder);
  const std::string spelling = UnseenSpelling(folder);
  OpenModule(spelling);
  if (module_.load == nullptr) return;
  const SmeltModuleLoad load{
      .struct_size = sizeof load,
      .bundle_path = spelling.c_str(),
      .weights = weights(),
      .weights_bytes = manifest_.weights.empty() ? 0 : manifest_.files.at(manifest_.weights),
      .device_type = device_type(),
  };
  if (const SmeltModuleError error = module_.load(&load, &state_)) {
    throw Failure(device_type() == kDLCPU ? SMELT_RT_INVALID_BUNDLE : SMELT_RT_WRONG_MACHINE,
                  error);
  }
}

Bundle::~Bundle() {
  if (module_.unload != nullptr) module_.unload(state_);
}

void Bundle::CloseLibrary::operator()(void* library) const { dlclose(library); }

void Bundle::MapWeights(const std::string& folder) {
  const size_t bytes = manifest_.files.at(manifest_.weights);
  weights_ = Buffer::MapFile(folder + '/' + manifest_.weights, bytes);
  if (!guarded_) return;
  Buffer copy = Buffer::AllocateGuarded(bytes, SMELT_MODULE_ALIGNMENT);
  std::memcpy(copy.data(), weights_.data(), bytes);
  weights_ = std::move(copy);
}

void Bundle::OpenModule(const std::string& folder) {
  const std::string& name = manifest_.module;
  library_.reset(dlopen((folder + '/' + name).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (library_ == nullptr) Invalid(dlerror());
  const auto entry =
      reinterpret_cast<const SmeltModule* (*)()>(dlsym(library_.get(), SMELT_MODULE_ENTRY));
  const SmeltModule* table = entry == nullptr ? nullptr : entry();
  if (table == nullptr) Invalid(name + " is not a Smelt module");
  if (table->abi_version > SMELT_MODULE_ABI_VERSION) {
    Invalid(name + " has ABI version " + std::to_string(table->abi_version) +
            ", and this runtime has version " + std::to_string(SMELT_MODULE_ABI_VERSION) +
            "; update the runtime");
  }
  std::memcpy(&module_, table, std::min(table->struct_size, sizeof module_));
  if (module_.plan == nullptr || module_.run == nullptr || module_.plan_words < 0) {
    Invalid(name + " has an incomplete table");
  }
}

}  // namespace smelt::runtime
