// Any bytes are either refused, or give a valid graph that survives export and a second import.

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>

#include "server/graph/verifier.h"
#include "server/onnx/export.h"
#include "server/onnx/import.h"
#include "server/ops/infer.h"

namespace smelt::server {
namespace {

void Require(const absl::Status& status, const char* step) {
  if (status.ok()) return;
  std::cerr << step << ": " << status << '\n';
  std::abort();
}

void ImportAndExport(std::string bytes) {
  static const auto* const kOps = new OpRegistry;
  const absl::StatusOr<ImportedModel> imported = ImportModelBytes(std::move(bytes), {});
  if (!imported.ok() || !InferModel(*kOps, *imported->model).ok()) return;
  Require(Verify(*imported->model), "the imported graph");

  std::string file;
  const ByteSink append = [&](std::string_view piece) {
    file += piece;
    return absl::OkStatus();
  };
  if (!ExportModel(*imported->model, {}, append, {}).ok()) return;
  Require(ImportModelBytes(std::move(file), {}).status(), "importing the export");
}

}  // namespace
}  // namespace smelt::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  smelt::server::ImportAndExport(std::string(data, data + size));
  return 0;
}
