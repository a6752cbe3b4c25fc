// Correct code whose debug information has what bugs.hip's lacks: namespaces, methods,
// templates, lambdas, and a function that is both inlined and called.
namespace outer {
template <class T> struct Span {
  T* data;
  __device__ T& operator[](int i) const;
};
template <class T> __device__ T& Span<T>::operator[](int i) const { return data[i]; }

template <class F> __device__ void repeat(int n, F f) {
  for (int i = 0; i < n; i++) f(i);
}

__device__ float square(float x) { return x * x + 1 / x; }
__device__ __attribute__((noinline)) float twice(float x) { return square(square(x)); }
__device__ float (*through_pointer)(float) = square;

template <class T> __global__ void sum(Span<T> in, Span<T> out, int n) {
  T total = 0;
  repeat(n, [&](int i) {
    repeat(i, [&](int j) { total += square(in[i * n + j]); });
  });
  out[threadIdx.x] = twice(total) + through_pointer(total);
}
template __global__ void sum(Span<float>, Span<float>, int);
template __global__ void sum(Span<int>, Span<int>, int);
}  // namespace outer
