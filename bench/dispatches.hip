// Many small, clean dispatches.
//
//   ./dispatches queued|synchronised|streams COUNT
//
// `queued` launches them all and then waits, `synchronised` waits for each, and `streams` deals them to eight streams
// that each have a buffer of their own. Prints the time from the first launch to the last one's end.
#include <hip/hip_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

constexpr int kThreads = 256, kStreams = 8;

__global__ void rotate(int* data) {
  __shared__ int s[kThreads];
  s[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = s[(threadIdx.x + 64) % kThreads] + 1;
}

static void must(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "%s\n", hipGetErrorString(error));
  exit(3);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string mode = argv[1];
  if (mode != "queued" && mode != "synchronised" && mode != "streams") return 2;
  const int count = atoi(argv[2]), used = mode == "streams" ? kStreams : 1;
  hipStream_t streams[kStreams];
  int* data[kStreams];
  for (int i = 0; i < used; i++) {
    must(hipStreamCreateWithFlags(&streams[i], hipStreamNonBlocking));
    must(hipMalloc(&data[i], kThreads * sizeof(int)));
    must(hipMemsetAsync(data[i], 0, kThreads * sizeof(int), streams[i]));
    rotate<<<1, kThreads, 0, streams[i]>>>(data[i]);  // loads the kernel outside the timed part
  }
  must(hipDeviceSynchronize());

  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; i++) {
    rotate<<<1, kThreads, 0, streams[i % used]>>>(data[i % used]);
    if (mode == "synchronised") must(hipStreamSynchronize(streams[0]));
  }
  must(hipDeviceSynchronize());
  std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

  int launches = 0;
  for (int i = 0; i < used; i++) {
    int first;
    must(hipMemcpy(&first, data[i], sizeof first, hipMemcpyDeviceToHost));
    launches += first;
  }
  if (launches != count + used) return fprintf(stderr, "%s: wrong result\n", mode.c_str()), 1;
  printf("%s seconds=%.6f dispatches=%d\n", mode.c_str(), took.count(), launches);
}
