#include "sdk/native/link.h"

#include <stdexcept>
#include <vector>

#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

LLD_HAS_DRIVER(elf)

namespace smelt::native {
namespace {

void Check(std::error_code error) {
  if (error) throw std::runtime_error("the linker's temporary files: " + error.message());
}

// lld reads and writes only files.
class Workspace {
 public:
  Workspace() { Check(llvm::sys::fs::createUniqueDirectory("smelt-link", folder_)); }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { std::ignore = llvm::sys::fs::remove_directories(folder_); }

  std::string Path(const std::string& name) const { return std::string(folder_) + "/" + name; }

  // Not through LLVM's temporary files: it lists each one for the life of the process, and walks
  // that list for the next.
  std::string Write(const std::string& name, std::string_view bytes) const {
    std::error_code error;
    llvm::raw_fd_ostream out(Path(name), error);
    Check(error);
    out << bytes;
    out.close();
    error = out.error();
    out.clear_error();  // Or its destructor ends the process.
    Check(error);
    return Path(name);
  }

  std::string LinkShared(const std::string& name, const std::vector<std::string>& inputs) const {
    std::string output = Path(name);
    std::vector<const char*> arguments = {"ld.lld", "-shared",     "--threads=1", "-Bsymbolic",
                                          "-z",     "now",         "-soname",     name.c_str(),
                                          "-o",     output.c_str()};
    for (const std::string& input : inputs) arguments.push_back(input.c_str());
    std::string messages;
    llvm::raw_string_ostream log(messages);
    if (lld::lldMain(arguments, log, log, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
      throw std::runtime_error("the linker failed: " + messages);
    }
    return output;
  }

 private:
  llvm::SmallString<128> folder_;
};

}  // namespace

std::string Link(const std::vector<std::string>& objects, bool calls_libraries,
                 const std::function<std::string()>& empty_object) {
  const Workspace workspace;
  std::vector<std::string> inputs;
  inputs.reserve(objects.size());
  for (const std::string& object : objects)
    inputs.push_back(workspace.Write(std::to_string(inputs.size()) + ".o", object));
  if (calls_libraries) {
    // The target's libraries need not be on this machine. Empty ones of the same names are enough
    // to make the module ask for the real ones when it loads.
    const std::string empty = workspace.Write("empty.o", empty_object());
    for (const char* name : {"libm.so.6", "libgcc_s.so.1"}) {
      inputs.push_back(workspace.LinkShared(name, {empty}));
    }
  }
  const auto library = llvm::MemoryBuffer::getFile(workspace.LinkShared("module.so", inputs));
  Check(library.getError());
  return (*library)->getBuffer().str();
}

}  // namespace smelt::native
