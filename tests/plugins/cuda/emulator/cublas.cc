// D = epilogue(alpha * A * B) on column-major matrices, as cublasLt.h describes it.

#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "tests/plugins/cuda/emulator/emulator.h"

namespace emulator {
namespace {

struct Matrix {
  Type type;
  int64_t rows;
  int64_t columns;
  int64_t leading;
};

struct Operation {
  int32_t left = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint32_t alignments[4] = {256, 256, 256, 256};
};

template <typename Contents, typename Handle>
cublasStatus_t Create(Handle* handle, Contents contents) {
  *handle = reinterpret_cast<Handle>(new Contents(contents));
  Count("handles");
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Contents>
Contents& As(void* handle) {
  return *static_cast<Contents*>(handle);
}

template <typename Contents>
cublasStatus_t Destroy(void* handle) {
  delete &As<Contents>(handle);
  Count("handles", -1);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t Set(void* field, size_t field_bytes, const void* value, size_t bytes) {
  if (bytes != field_bytes) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

float Activated(uint32_t epilogue, float x) {
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) return std::max(x, 0.0F);
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) == 0) return x;
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

bool IsAligned(const void* pointer, uint64_t bytes) {
  return IsOnGpu(pointer) && reinterpret_cast<uintptr_t>(pointer) % bytes == 0;
}

}  // namespace

extern "C" {

const char* cublasLtGetStatusName(cublasStatus_t) { return "an emulated error"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  RequireContext();
  return Create(handle, 0);
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy<int>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const Type own = type == CUDA_R_32F ? Type::kF32 : type == CUDA_R_16F ? Type::kF16 : Type::kBF16;
  return Create(layout,
                Matrix{own, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<Matrix>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  Require(scale == CUDA_R_32F, "alpha and beta are read as f32");
  if (compute != CUBLAS_COMPUTE_32F) Count("reduced products");
  return Create(operation, Operation());
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return Destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  Operation& operation = As<Operation>(handle);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE)
    return Set(&operation.epilogue, sizeof(uint32_t), value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA)
    return Set(&operation.left, sizeof(int32_t), value, bytes);
  Require(attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "an attribute is not emulated");
  return Set(static_cast<void*>(&operation.bias), sizeof(void*), value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Create(preference, Preference());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  uint64_t unused = 0;
  const int operand = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  const bool is_alignment = operand >= 0 && operand < 4;
  return Set(
      is_alignment ? static_cast<void*>(&As<Preference>(preference).alignments[operand]) : &unused,
      attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? sizeof(uint64_t) : sizeof(uint32_t),
      value, bytes);
}

// The method needs all the alignment that the preference allows.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t methods[],
                                              int* found) {
  std::ranges::copy(As<Preference>(preference).alignments, methods[0].algo.data);
  *found = Setting("EMULATED_REFUSALS", 0) != 0 ? 0 : 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t handle, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void*,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* method, void* workspace, size_t,
                              cudaStream_t stream) {
  const Matrix left = As<Matrix>(a_layout);
  const Matrix right = As<Matrix>(b_layout);
  const Matrix result = As<Matrix>(d_layout);
  Require(As<Operation>(handle).left == CUBLAS_OP_T, "only a transposed first operand is emulated");
  if ((left.leading | right.leading | result.leading) % (left.type == Type::kF32 ? 4 : 8) != 0)
    Count("unaligned calls");
  Count("library calls");
  Require(left.columns == result.rows && left.rows == right.rows && right.columns == result.columns,
          "the matrices must fit");
  Require(IsAligned(a, method->data[0]) && IsAligned(b, method->data[1]) &&
              IsAligned(d, method->data[3]) && IsAligned(workspace, 256),
          "operands must be on the GPU, and aligned");
  Require(*static_cast<const float*>(beta) == 0, "only a beta of zero is emulated");
  Enqueue(stream, [=, operation = As<Operation>(handle),
                   scale = *static_cast<const float*>(alpha)] {
    for (int64_t column = 0; column < result.columns; ++column) {
      for (int64_t row = 0; row < result.rows; ++row) {
        double sum = 0;
        for (int64_t k = 0; k < left.rows; ++k) {
          sum += Read(a, k + row * left.leading, left.type) *
                 Read(b, k + column * right.leading, right.type);
        }
        sum *= scale;
        if ((operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0)
          sum += Read(operation.bias, row, result.type);
        Write(d, row + column * result.leading, result.type, Activated(operation.epilogue, sum));
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace emulator
