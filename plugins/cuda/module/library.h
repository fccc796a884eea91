// A shared library that is loaded when it is needed, so that its absence is an ordinary error.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace smelt::cuda {

// It is never unloaded: NVIDIA's libraries start threads.
class Library {
 public:
  Library(const char* file, const char* if_missing) : handle_(dlopen(file, RTLD_NOW)) {
    if (handle_ == nullptr) throw std::runtime_error(std::string(if_missing) + ": " + dlerror());
  }

  void* Find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) throw std::runtime_error(std::string("too old a version: ") + dlerror());
    return symbol;
  }

 private:
  void* handle_;
};

// A function that returns a status, and here throws unless that is zero.
template <typename Function>
struct Checked;

template <typename Status, typename... Parameters>
struct Checked<Status(Parameters...)> {
  void operator()(Parameters... arguments) const {
    const Status status = unchecked(arguments...);
    if (status != Status()) throw std::runtime_error(Explain(status) + " (in " + name + ")");
  }

  Status (*unchecked)(Parameters...);
  const char* name;
  std::string (*Explain)(Status);
};

}  // namespace smelt::cuda

// Members of a class that has `library` and a static `Explain`. NVIDIA's headers rename some
// functions to their current versions, which is why the name passes through a second macro.
#define SMELT_CUDA_TEXT(name) #name
#define SMELT_CUDA_FIND(name) \
  reinterpret_cast<decltype(&::name)>(library.Find(SMELT_CUDA_TEXT(name)))
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `name`.
#define SMELT_CUDA_FUNCTION(name) \
  const Checked<decltype(::name)> name { SMELT_CUDA_FIND(name), #name, Explain }
// NOLINTEND(bugprone-macro-parentheses)
