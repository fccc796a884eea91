// A forward convolution on channels-last tensors, as cuDNN's legacy API describes it.

#include <cudnn.h>

#include <algorithm>

#include "tests/plugins/cuda/emulator/emulator.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
struct cudnnTensorStruct {
  emulator::Type type;
  int64_t count, channels, height, width;

  int64_t At(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return ((n * height + y) * width + x) * channels + c;
  }
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnActivationStruct {
  cudnnActivationMode_t mode;
};
struct cudnnConvolutionStruct {
  int pad_y, pad_x, stride_y, stride_x, dilation_y, dilation_x;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace emulator {
namespace {

constexpr cudnnConvolutionFwdAlgo_t kWorkingMethod = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
// The only one that takes a bias without an activation.
constexpr cudnnConvolutionFwdAlgo_t kMethodOfIdentity =
    CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

template <typename Handle>
cudnnStatus_t Create(Handle** handle) {
  *handle = new Handle();
  Count("handles");
  return CUDNN_STATUS_SUCCESS;
}

template <typename Handle>
cudnnStatus_t Destroy(Handle* handle) {
  delete handle;
  Count("handles", -1);
  return CUDNN_STATUS_SUCCESS;
}

struct Convolution {
  cudnnTensorStruct input, filter, result;
  cudnnConvolutionStruct window;

  bool Fits() const {
    return input.count == result.count && input.channels == filter.channels * window.groups &&
           result.channels == filter.count &&
           result.height ==
               1 + (input.height + 2 * window.pad_y - (filter.height - 1) * window.dilation_y - 1) /
                       window.stride_y &&
           result.width ==
               1 + (input.width + 2 * window.pad_x - (filter.width - 1) * window.dilation_x - 1) /
                       window.stride_x;
  }

  float Element(const void* x, const void* w, int64_t position, int64_t k) const {
    const int64_t n = position / result.width / result.height;
    const int64_t top = position / result.width % result.height * window.stride_y - window.pad_y;
    const int64_t left = position % result.width * window.stride_x - window.pad_x;
    const int64_t first_channel = k / (filter.count / window.groups) * filter.channels;
    double sum = 0;
    for (int64_t r = 0; r < filter.height; ++r) {
      for (int64_t s = 0; s < filter.width; ++s) {
        const int64_t row = top + r * window.dilation_y;
        const int64_t column = left + s * window.dilation_x;
        if (row < 0 || row >= input.height || column < 0 || column >= input.width) continue;
        for (int64_t c = 0; c < filter.channels; ++c) {
          sum += Read(x, input.At(n, first_channel + c, row, column), input.type) *
                 Read(w, filter.At(k, c, r, s), filter.type);
        }
      }
    }
    return sum;
  }

  // `finish` gets each sum, with its place in the result.
  cudnnStatus_t Run(cudaStream_t stream, const void* x, const void* w, void* y, void* workspace,
                    const std::function<float(float, int64_t)>& finish) const {
    if (!Fits()) return CUDNN_STATUS_BAD_PARAM;
    if (Setting("EMULATED_REFUSALS", 0) != 0) return CUDNN_STATUS_NOT_SUPPORTED;
    Require(IsOnGpu(x) && IsOnGpu(w) && IsOnGpu(y) && IsOnGpu(workspace),
            "operands must be on the GPU");
    if (window.math != CUDNN_FMA_MATH && input.type == Type::kF32) Count("reduced convolutions");
    if ((input.channels | result.channels) % (input.type == Type::kF32 ? 4 : 8) != 0)
      Count("unaligned calls");
    Count("library calls");
    Enqueue(stream, [*this, x, w, y, finish] {
      for (int64_t i = 0; i < result.At(result.count, 0, 0, 0); ++i)
        Write(y, i, result.type,
              finish(Element(x, w, i / result.channels, i % result.channels), i));
    });
    return CUDNN_STATUS_SUCCESS;
  }
};

float Factor(const void* given) { return *static_cast<const float*>(given); }

}  // namespace

extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t) { return "an emulated error"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  RequireContext();
  return Create(handle);
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return Destroy(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return Create(tensor);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return Destroy(tensor);
}
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) {
  return Create(filter);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  return Destroy(filter);
}
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* window) {
  return Create(window);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t window) {
  return Destroy(window);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  Require(format == CUDNN_TENSOR_NHWC, "only channels-last tensors are emulated");
  const Type half = type == CUDNN_DATA_HALF ? Type::kF16 : Type::kBF16;
  *tensor = {type == CUDNN_DATA_FLOAT ? Type::kF32 : half, n, c, h, w};
  return n > 0 && c > 0 && h > 0 && w > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t window, int pad_y,
                                              int pad_x, int stride_y, int stride_x, int dilation_y,
                                              int dilation_x, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t sums) {
  Require(mode == CUDNN_CROSS_CORRELATION && sums == CUDNN_DATA_FLOAT,
          "ONNX does not flip its filters, and sums are in f32");
  *window = {pad_y, pad_x, stride_y, stride_x, dilation_y, dilation_x};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int groups) {
  window->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window,
                                          cudnnMathType_t math) {
  window->math = math;
  return CUDNN_STATUS_SUCCESS;
}

// The first two are traps: one is not supported, and one needs too much memory.
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                     cudnnFilterDescriptor_t,
                                                     cudnnConvolutionDescriptor_t,
                                                     cudnnTensorDescriptor_t, int, int* found,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranking) {
  ranking[0] = {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, CUDNN_STATUS_NOT_SUPPORTED};
  ranking[1] = {CUDNN_CONVOLUTION_FWD_ALGO_FFT, CUDNN_STATUS_SUCCESS};
  ranking[2] = {kWorkingMethod, CUDNN_STATUS_SUCCESS};
  *found = 3;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnTensorDescriptor_t, cudnnConvolutionFwdAlgo_t method, size_t* bytes) {
  *bytes = method == CUDNN_CONVOLUTION_FWD_ALGO_FFT ? 1 << 30 : 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t input, const void* x,
                                      cudnnFilterDescriptor_t filter, const void* w,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t method, void* workspace, size_t,
                                      const void* beta, cudnnTensorDescriptor_t result, void* y) {
  const Convolution convolution{*input, static_cast<cudnnTensorStruct&>(*filter), *result, *window};
  if (method != kWorkingMethod) return CUDNN_STATUS_BAD_PARAM;
  Require(Factor(alpha) == 1 && Factor(beta) == 0, "scaling is not emulated");
  return convolution.Run(handle->stream, x, w, y, workspace,
                         [](float sum, int64_t) { return sum; });
}

cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* activation) {
  return Create(activation);
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t activation) {
  return Destroy(activation);
}
cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                           cudnnActivationMode_t mode, cudnnNanPropagation_t,
                                           double) {
  activation->mode = mode;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t input, const void* x,
    cudnnFilterDescriptor_t filter, const void* w, cudnnConvolutionDescriptor_t window,
    cudnnConvolutionFwdAlgo_t method, void* workspace, size_t, const void* of_z,
    cudnnTensorDescriptor_t z_shape, const void* z, cudnnTensorDescriptor_t bias_shape,
    const void* bias, cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t result,
    void* y) {
  const bool is_relu = activation->mode == CUDNN_ACTIVATION_RELU;
  Require(is_relu ? method == kWorkingMethod
                  : activation->mode == CUDNN_ACTIVATION_IDENTITY && method == kMethodOfIdentity,
          "only Relu takes any method");
  Require(z_shape == result && bias_shape->At(bias_shape->count, 0, 0, 0) == result->channels &&
              IsOnGpu(z) && IsOnGpu(bias) && Factor(alpha) == 1,
          "the addends must fit the result");
  const Convolution convolution{*input, static_cast<cudnnTensorStruct&>(*filter), *result, *window};
  const auto finish = [=, shape = *result, factor = Factor(of_z)](float sum, int64_t i) {
    sum += Read(bias, i % shape.channels, shape.type);
    if (factor != 0) sum += factor * Read(z, i, shape.type);
    return is_relu ? std::max(sum, 0.0F) : sum;
  };
  return convolution.Run(handle->stream, x, w, y, workspace, finish);
}

}  // extern "C"
}  // namespace emulator
