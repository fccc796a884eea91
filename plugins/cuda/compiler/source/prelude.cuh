// Each task is run by one warp. Its 32 threads have the same scalars and take the same branches,
// and of a vector with 32 * N lanes, each has N neighbouring ones.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned short f16;  // Its bits.
typedef float f32;
typedef double f64;
typedef char* ptr;

#define INLINE __device__ __forceinline__
#define WARP 0xffffffffu
#define THREAD (threadIdx.x % 32)
#define EACH(N) _Pragma("unroll") for (int i = 0; i < (N); ++i)
#define LANES(T, N, name, ...) \
  Lanes<T, N> name;            \
  EACH(N) name.at[i] = __VA_ARGS__

template <typename T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Lanes {
  T at[N];
};

template <int N, typename T>
INLINE Lanes<T, N> Splat(T x) {
  LANES(T, N, all, x);
  return all;
}

template <typename To, typename From>
INLINE To Bitcast(From x) {
  To y;
  memcpy(&y, &x, sizeof y);
  return y;
}

#ifdef __CUDA_ARCH__
INLINE f32 FromHalf(f16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}

INLINE f16 ToHalf(f32 x) {
  f16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
#endif

#if __CUDA_ARCH__ >= 800
// A register of a tensor core's operand, with the first element in its low bits.
INLINE u32 PackF16(f32 first, f32 second) {
  u32 y;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(y) : "f"(first), "f"(second));
  return y;
}

INLINE u32 PackBF16(f32 first, f32 second) {
  u32 y;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(y) : "f"(first), "f"(second));
  return y;
}

INLINE u32 PackTF32(f32 x) {
  u32 y;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x));
  return y;
}

#define TENSOR_CORE(name, shape, type)                                                             \
  INLINE Lanes<f32, 4> name(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, f32 c0, f32 c1, f32 c2, \
                            f32 c3) {                                                              \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                           \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)                                          \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                          \
    return {{c0, c1, c2, c3}};                                                                     \
  }
TENSOR_CORE(MultiplyF16, "m16n8k16", "f16")
TENSOR_CORE(MultiplyBF16, "m16n8k16", "bf16")
TENSOR_CORE(MultiplyTF32, "m16n8k8", "tf32")
#endif

template <int N>
INLINE bool Any(Lanes<bool, N> mask) {
  bool any = false;
  EACH(N) any |= mask.at[i];
  return __any_sync(WARP, any);
}

// Whether the thread can move its lanes in one access.
template <typename T, int N>
INLINE bool IsWhole(const T* first, Lanes<bool, N> mask) {
  bool whole = N > 1 && (u64)first % alignof(Lanes<T, N>) == 0;
  EACH(N) whole &= mask.at[i];
  return whole;
}

template <typename T, int N>
INLINE Lanes<T, N> Load(ptr address, Lanes<bool, N> mask) {
  const T* first = (const T*)address + THREAD * N;
  if (IsWhole(first, mask)) return *(const Lanes<T, N>*)first;
  LANES(T, N, x, mask.at[i] ? first[i] : T());
  return x;
}

// Where a thread's lanes are neighbours, the compiler sees it, and the comparisons go.
template <typename T, int N>
INLINE Lanes<T, N> Gather(ptr address, Lanes<i64, N> offsets, Lanes<bool, N> mask) {
  const T* first = (const T*)(address + offsets.at[0]);
  bool whole = IsWhole(first, mask);
  EACH(N) whole &= offsets.at[i] == offsets.at[0] + i * (i64)sizeof(T);
  if (whole) return *(const Lanes<T, N>*)first;
  LANES(T, N, x, mask.at[i] ? *(const T*)(address + offsets.at[i]) : T());
  return x;
}

template <typename T, int N>
INLINE void Store(Lanes<T, N> x, ptr address, Lanes<bool, N> mask) {
  T* first = (T*)address + THREAD * N;
  if (IsWhole(first, mask)) {
    *(Lanes<T, N>*)first = x;
  } else {
    EACH(N) if (mask.at[i]) first[i] = x.at[i];
  }
}

// Every thread has read the old value before, and sees the new one after.
template <typename T>
INLINE void StoreScalar(T x, ptr address) {
  __syncwarp();
  if (THREAD == 0) *(T*)address = x;
  __syncwarp();
}

INLINE i64 WarpsInGrid() { return (i64)gridDim.x * (blockDim.x / 32); }
INLINE i64 WarpInGrid() { return (i64)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; }

// The warp's own.
extern __shared__ Lanes<u32, 4> shared_scratch[];
INLINE ptr SharedScratch(i64 bytes) {
  return (ptr)(shared_scratch + threadIdx.x / 32 * (u32)(bytes / 16));
}

// For a size that may be too large for that. Accesses then go through slower, generic pointers.
INLINE ptr Scratch(ptr global, i64 bytes) {
  ptr own = global ? global + WarpInGrid() * bytes : SharedScratch(bytes);
  return (ptr)__builtin_assume_aligned(own, 16);
}

// For the module: see CopyRowsCall.
struct copy_rows_closure {
  ptr to;
  ptr from;
  i64 to_stride;
  i64 bytes;
};
extern "C" __global__ void copy_rows(copy_rows_closure closure, i64 tasks, ptr, i64) {
  const i64 piece = 32 * 16, pieces = (closure.bytes + piece - 1) / piece;
  for (i64 task = WarpInGrid(); task < tasks; task += WarpsInGrid()) {
    const i64 block = task / pieces, start = task % pieces * piece;
    LANES(bool, 16, mask, start + THREAD * 16 + i < closure.bytes);
    Store(Load<u8>(closure.from + block * closure.bytes + start, mask),
          closure.to + block * closure.to_stride + start, mask);
  }
}
