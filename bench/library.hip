// A library with 70 MB of GPU code. With -DPROGRAM, a program that launches its one small kernel.
#include <hip/hip_runtime.h>

#include <utility>

int launch_small_kernel();

#ifdef PROGRAM
int main() { return launch_small_kernel(); }
#else
template <int N>
__global__ void never_launched(int* out) {
  // 35,000 bytes of `s_nop 0`.
  asm volatile(".fill 8750, 4, 0xbf800000");
  *out = N;
}

template <int... N>
const void* const* instantiate(std::integer_sequence<int, N...>) {
  static const void* const kernels[] = {(const void*)never_launched<N>...};
  return kernels;
}
const void* const* never_launched_kernels = instantiate(std::make_integer_sequence<int, 2000>());

__global__ void small_kernel(int* out) {
  __shared__ int s[256];
  s[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = s[255 - threadIdx.x];
}

int launch_small_kernel() {
  int *out, first;
  if (hipMalloc(&out, 256 * sizeof(int)) != hipSuccess) return 1;
  small_kernel<<<1, 256>>>(out);
  return hipMemcpy(&first, out, sizeof first, hipMemcpyDeviceToHost) != hipSuccess || first != 255;
}
#endif
