// Apart from arrays.cc, since Eigen is slow to compile.
#include <Eigen/Core>

#include "server/ops/language/arrays.h"

namespace smelt::server::ops {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

void Multiply(const double* a, const double* b, double* out, int64_t m, int64_t k, int64_t n) {
  Eigen::Map<Matrix>(out, m, n).noalias() =
      Eigen::Map<const Matrix>(a, m, k) * Eigen::Map<const Matrix>(b, k, n);
}

// Wraps around, which doubles would not.
void Multiply(const int64_t* a, const int64_t* b, int64_t* out, int64_t m, int64_t k, int64_t n) {
  for (int64_t row = 0; row < m; ++row) {
    for (int64_t i = 0; i < k; ++i) {
      const auto factor = static_cast<uint64_t>(a[row * k + i]);
      for (int64_t j = 0; j < n; ++j)
        out[row * n + j] = static_cast<int64_t>(out[row * n + j] + factor * b[i * n + j]);
    }
  }
}

template <typename T>
Tensor BatchedProduct(const Tensor& a, const Tensor& b, const Ints& shape) {
  const int64_t rank = std::ssize(shape), m = shape[rank - 2], k = a.shape().back(),
                n = shape.back();
  std::vector<Ints> strides = {BroadcastStrides(a.shape(), rank), BroadcastStrides(b.shape(), rank),
                               Strides(shape)};
  Output out(a.type(), shape);
  ForEachRun({shape.begin(), shape.end() - 2}, strides, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      const std::vector<T> left = Load<T>(a, run.offsets[0] + i * run.steps[0], m * k);
      const std::vector<T> right = Load<T>(b, run.offsets[1] + i * run.steps[1], k * n);
      std::vector<T> product(m * n);
      Multiply(left.data(), right.data(), product.data(), m, k, n);
      out.Store(run.offsets[2] + i * run.steps[2], product);
    }
  });
  return out.tensor();
}

}  // namespace

Tensor MatrixProduct(const Tensor& a, const Tensor& b, const Ints& shape) {
  return IsFloat(a.type()) ? BatchedProduct<double>(a, b, shape)
                           : BatchedProduct<int64_t>(a, b, shape);
}

}  // namespace smelt::server::ops
