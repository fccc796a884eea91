// MatMulCall through cuBLASLt. Its matrices are column-major, so it sees each of ours transposed:
//
//   result' [columns, rows] = right' [columns, depth] * left' [depth, rows]
//
// The weights lie as [depth, columns] to it, and it transposes them. Its fastest kernels are for
// that.

#include <cublasLt.h>

#include <map>

#include "plugins/cuda/module/calls.h"
#include "plugins/cuda/module/owned.h"
#include "plugins/cuda/module/routine.h"

namespace smelt::cuda {
namespace {

struct Cublas {
  static const Cublas& Get() {
    static const Cublas kCublas;
    return kCublas;
  }
  static std::string Explain(cublasStatus_t status) {
    return status == CUBLAS_STATUS_ALLOC_FAILED ? "the GPU is out of memory"
                                                : Get().status_name(status);
  }

  const Library library{"libcublasLt.so.13", "the bundle needs NVIDIA's cuBLAS library"};
  const decltype(&::cublasLtGetStatusName) status_name = SMELT_CUDA_FIND(cublasLtGetStatusName);
  SMELT_CUDA_FUNCTION(cublasLtCreate);
  SMELT_CUDA_FUNCTION(cublasLtDestroy);
  SMELT_CUDA_FUNCTION(cublasLtMatmulDescCreate);
  SMELT_CUDA_FUNCTION(cublasLtMatmulDescDestroy);
  SMELT_CUDA_FUNCTION(cublasLtMatmulDescSetAttribute);
  SMELT_CUDA_FUNCTION(cublasLtMatrixLayoutCreate);
  SMELT_CUDA_FUNCTION(cublasLtMatrixLayoutDestroy);
  SMELT_CUDA_FUNCTION(cublasLtMatmulPreferenceCreate);
  SMELT_CUDA_FUNCTION(cublasLtMatmulPreferenceDestroy);
  SMELT_CUDA_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  SMELT_CUDA_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  SMELT_CUDA_FUNCTION(cublasLtMatmul);
};

cublasComputeType_t ComputeType(const std::string& precision) {
  if (precision == "tf32") return CUBLAS_COMPUTE_32F_FAST_TF32;
  if (precision == "f16") return CUBLAS_COMPUTE_32F_FAST_16F;
  return precision == "bf16" ? CUBLAS_COMPUTE_32F_FAST_16BF : CUBLAS_COMPUTE_32F;
}

cudaDataType DataType(Element element) {
  if (element == Element::kF32) return CUDA_R_32F;
  return element == Element::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

uint32_t Epilogue(const MatMulCall& call) {
  const bool adds = call.bias != nullptr;
  switch (call.activation) {
    case Activation::kRelu:
      return adds ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::kTanhGelu:
      return adds ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default:
      return adds ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

class MatMul : public Routine {
 public:
  explicit MatMul(RoutineSetting setting) : setting_(std::move(setting)) {
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      api_.cublasLtMatmulPreferenceSetAttribute(preference_.get(), attribute, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    // Other schemes keep partial sums in the result's type, which may be f16.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(operand, uint32_t{SMELT_MODULE_ALIGNMENT});
    }
  }

  std::function<void()> Prepare(const void* closure) override {
    const auto& call = *static_cast<const MatMulCall*>(closure);
    return [this, call, choice = Choose(call)] {
      const float one = 1;
      const float zero = 0;
      api_.cublasLtMatmul(handle_.get(), choice.operation.get(), &one, call.right,
                          choice.right.get(), call.left, choice.left.get(), &zero, call.result,
                          choice.result.get(), call.result, choice.result.get(),
                          &choice.method.algo, setting_.workspace, kWorkspaceBytes,
                          setting_.stream);
    };
  }

 private:
  struct Choice {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> right;
    Owned<cublasLtMatrixLayout_t> left;
    Owned<cublasLtMatrixLayout_t> result;
    cublasLtMatmulHeuristicResult_t method;
  };

  const Choice& Choose(MatMulCall call) {
    call.left = call.right = call.result = nullptr;
    if (const auto known = choices_.find(call); known != choices_.end()) return known->second;

    const bool is_half = call.element != Element::kF32;
    const auto matrix = [&](int64_t rows, int64_t columns) {
      return Make(api_.cublasLtMatrixLayoutCreate, api_.cublasLtMatrixLayoutDestroy,
                  DataType(call.element), rows, columns, rows);
    };
    Choice choice{Make(api_.cublasLtMatmulDescCreate, api_.cublasLtMatmulDescDestroy,
                       is_half ? CUBLAS_COMPUTE_32F : ComputeType(setting_.precision), CUDA_R_32F),
                  matrix(call.depth, call.columns), matrix(call.depth, call.rows),
                  matrix(call.columns, call.rows)};
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      api_.cublasLtMatmulDescSetAttribute(choice.operation.get(), attribute, &value, sizeof value);
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{CUBLAS_OP_T});
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, Epilogue(call));
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, reinterpret_cast<uintptr_t>(call.bias));
    int found = 0;
    api_.cublasLtMatmulAlgoGetHeuristic(handle_.get(), choice.operation.get(), choice.right.get(),
                                        choice.left.get(), choice.result.get(), choice.result.get(),
                                        preference_.get(), 1, &choice.method, &found);
    if (found == 0) throw std::runtime_error("cuBLASLt has no method for one of the products");
    if (choices_.size() == kMostChoices) choices_.clear();
    return choices_[call] = std::move(choice);
  }

  RoutineSetting setting_;
  const Cublas& api_ = Cublas::Get();
  Owned<cublasLtHandle_t> handle_ = Make(api_.cublasLtCreate, api_.cublasLtDestroy);
  Owned<cublasLtMatmulPreference_t> preference_ =
      Make(api_.cublasLtMatmulPreferenceCreate, api_.cublasLtMatmulPreferenceDestroy);
  std::map<MatMulCall, Choice> choices_;
};

}  // namespace

std::unique_ptr<Routine> MakeMatMul(const RoutineSetting& setting) {
  return std::make_unique<MatMul>(setting);
}

}  // namespace smelt::cuda
