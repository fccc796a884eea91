// ConvCall through cuDNN.

#include <cudnn.h>

#include <map>
#include <span>
#include <utility>

#include "plugins/cuda/module/calls.h"
#include "plugins/cuda/module/owned.h"
#include "plugins/cuda/module/routine.h"

namespace smelt::cuda {
namespace {

struct Cudnn {
  static const Cudnn& Get() {
    static const Cudnn kCudnn;
    return kCudnn;
  }
  static std::string Explain(cudnnStatus_t status) {
    return status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
               ? "the GPU is out of memory"
               : Get().error_text(status);
  }

  const Library library{"libcudnn.so.9", "the bundle needs NVIDIA's cuDNN library"};
  const decltype(&::cudnnGetErrorString) error_text = SMELT_CUDA_FIND(cudnnGetErrorString);
  SMELT_CUDA_FUNCTION(cudnnCreate);
  SMELT_CUDA_FUNCTION(cudnnDestroy);
  SMELT_CUDA_FUNCTION(cudnnSetStream);
  SMELT_CUDA_FUNCTION(cudnnCreateTensorDescriptor);
  SMELT_CUDA_FUNCTION(cudnnDestroyTensorDescriptor);
  SMELT_CUDA_FUNCTION(cudnnSetTensor4dDescriptor);
  SMELT_CUDA_FUNCTION(cudnnCreateFilterDescriptor);
  SMELT_CUDA_FUNCTION(cudnnDestroyFilterDescriptor);
  SMELT_CUDA_FUNCTION(cudnnSetFilter4dDescriptor);
  SMELT_CUDA_FUNCTION(cudnnCreateConvolutionDescriptor);
  SMELT_CUDA_FUNCTION(cudnnDestroyConvolutionDescriptor);
  SMELT_CUDA_FUNCTION(cudnnSetConvolution2dDescriptor);
  SMELT_CUDA_FUNCTION(cudnnSetConvolutionGroupCount);
  SMELT_CUDA_FUNCTION(cudnnSetConvolutionMathType);
  SMELT_CUDA_FUNCTION(cudnnGetConvolutionForwardAlgorithm_v7);
  SMELT_CUDA_FUNCTION(cudnnGetConvolutionForwardWorkspaceSize);
  SMELT_CUDA_FUNCTION(cudnnConvolutionForward);
  SMELT_CUDA_FUNCTION(cudnnCreateActivationDescriptor);
  SMELT_CUDA_FUNCTION(cudnnDestroyActivationDescriptor);
  SMELT_CUDA_FUNCTION(cudnnSetActivationDescriptor);
  SMELT_CUDA_FUNCTION(cudnnConvolutionBiasActivationForward);
};

// cuDNN's default is TF32, and it has no way to round f32 operands to bf16.
cudnnMathType_t MathType(const std::string& precision, bool is_half) {
  if (is_half) return CUDNN_TENSOR_OP_MATH;
  if (precision == "f32") return CUDNN_FMA_MATH;
  return precision == "f16" ? CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION : CUDNN_DEFAULT_MATH;
}

cudnnDataType_t DataType(Element element) {
  if (element == Element::kF32) return CUDNN_DATA_FLOAT;
  return element == Element::kF16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

int Int(int64_t size) {
  if (!std::in_range<int>(size)) throw std::runtime_error("a tensor is too large for cuDNN");
  return static_cast<int>(size);
}

class Convolution : public Routine {
 public:
  explicit Convolution(RoutineSetting setting) : setting_(std::move(setting)) {
    api_.cudnnSetStream(handle_.get(), setting_.stream);
  }

  std::function<void()> Prepare(const void* closure) override {
    const auto& call = *static_cast<const ConvCall*>(closure);
    return [this, call, choice = Choose(call)] {
      const float one = 1;
      const float zero = 0;
      if (call.bias != nullptr) {
        const bool adds = call.residual != nullptr;
        return api_.cudnnConvolutionBiasActivationForward(
            handle_.get(), &one, choice.input.get(), call.input, choice.filter.get(), call.filter,
            choice.operation.get(), choice.method, setting_.workspace, kWorkspaceBytes,
            adds ? &one : &zero, choice.result.get(), adds ? call.residual : call.result,
            choice.bias.get(), call.bias, choice.activation.get(), choice.result.get(),
            call.result);
      }
      api_.cudnnConvolutionForward(handle_.get(), &one, choice.input.get(), call.input,
                                   choice.filter.get(), call.filter, choice.operation.get(),
                                   choice.method, setting_.workspace, kWorkspaceBytes, &zero,
                                   choice.result.get(), call.result);
    };
  }

 private:
  struct Choice {
    Owned<cudnnTensorDescriptor_t> input;
    Owned<cudnnTensorDescriptor_t> result;
    Owned<cudnnFilterDescriptor_t> filter;
    Owned<cudnnConvolutionDescriptor_t> operation;
    cudnnConvolutionFwdAlgo_t method;
    Owned<cudnnTensorDescriptor_t> bias;
    Owned<cudnnActivationDescriptor_t> activation;
  };

  const Choice& Choose(ConvCall call) {
    call.input = call.filter = call.residual = call.result = nullptr;
    if (const auto known = choices_.find(call); known != choices_.end()) return known->second;
    Choice choice = Describe(call);
    // cuDNN has one method for a bias without an activation.
    choice.method = call.bias != nullptr && call.activation == Activation::kNone
                        ? CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM
                        : BestMethod(choice);
    if (choices_.size() == kMostChoices) choices_.clear();
    return choices_[call] = std::move(choice);
  }

  Choice Describe(const ConvCall& call) const {
    const bool is_half = call.element != Element::kF32;
    const cudnnDataType_t type = DataType(call.element);
    const auto tensor = [&](const int64_t* shape) {
      auto made = Make(api_.cudnnCreateTensorDescriptor, api_.cudnnDestroyTensorDescriptor);
      api_.cudnnSetTensor4dDescriptor(made.get(), CUDNN_TENSOR_NHWC, type, Int(shape[0]),
                                      Int(shape[1]), Int(shape[2]), Int(shape[3]));
      return made;
    };
    Choice choice{
        tensor(call.input_shape), tensor(call.result_shape),
        Make(api_.cudnnCreateFilterDescriptor, api_.cudnnDestroyFilterDescriptor),
        Make(api_.cudnnCreateConvolutionDescriptor, api_.cudnnDestroyConvolutionDescriptor)};
    const int64_t* filter = call.filter_shape;
    api_.cudnnSetFilter4dDescriptor(choice.filter.get(), type, CUDNN_TENSOR_NHWC, Int(filter[0]),
                                    Int(filter[1]), Int(filter[2]), Int(filter[3]));
    api_.cudnnSetConvolution2dDescriptor(
        choice.operation.get(), Int(call.pads[0]), Int(call.pads[1]), Int(call.strides[0]),
        Int(call.strides[1]), Int(call.dilations[0]), Int(call.dilations[1]),
        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    api_.cudnnSetConvolutionGroupCount(choice.operation.get(),
                                       Int(call.input_shape[1] / filter[1]));
    api_.cudnnSetConvolutionMathType(choice.operation.get(), MathType(setting_.precision, is_half));
    const int64_t bias_shape[] = {1, filter[0], 1, 1};
    choice.bias = tensor(bias_shape);
    choice.activation =
        Make(api_.cudnnCreateActivationDescriptor, api_.cudnnDestroyActivationDescriptor);
    api_.cudnnSetActivationDescriptor(
        choice.activation.get(),
        call.activation == Activation::kRelu ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
        CUDNN_NOT_PROPAGATE_NAN, 0);
    return choice;
  }

  // The ranking also covers other math types, so each method is asked about ours.
  cudnnConvolutionFwdAlgo_t BestMethod(const Choice& choice) const {
    cudnnConvolutionFwdAlgoPerf_t ranking[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int found = 0;
    api_.cudnnGetConvolutionForwardAlgorithm_v7(
        handle_.get(), choice.input.get(), choice.filter.get(), choice.operation.get(),
        choice.result.get(), std::size(ranking), &found, ranking);
    for (const cudnnConvolutionFwdAlgoPerf_t& entry : std::span(ranking, found)) {
      size_t bytes = 0;
      if (entry.status == CUDNN_STATUS_SUCCESS &&
          api_.cudnnGetConvolutionForwardWorkspaceSize.unchecked(
              handle_.get(), choice.input.get(), choice.filter.get(), choice.operation.get(),
              choice.result.get(), entry.algo, &bytes) == CUDNN_STATUS_SUCCESS &&
          bytes <= kWorkspaceBytes) {
        return entry.algo;
      }
    }
    throw std::runtime_error("cuDNN has no method for one of the convolutions");
  }

  RoutineSetting setting_;
  const Cudnn& api_ = Cudnn::Get();
  Owned<cudnnHandle_t> handle_ = Make(api_.cudnnCreate, api_.cudnnDestroy);
  std::map<ConvCall, Choice> choices_;
};

}  // namespace

std::unique_ptr<Routine> MakeConvolution(const RoutineSetting& setting) {
  return std::make_unique<Convolution>(setting);
}

}  // namespace smelt::cuda
