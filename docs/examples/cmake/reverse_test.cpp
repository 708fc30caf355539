#include <gtest/gtest.h>
#include <hip/hip_runtime.h>

#include <numeric>

__global__ void reverse(int* data) {
  __shared__ int tile[256];
  tile[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = tile[255 - threadIdx.x];
}

TEST(Reverse, SwapsTheEnds) {
  int* data;
  ASSERT_EQ(hipHostMalloc(&data, 256 * sizeof(int)), hipSuccess);
  std::iota(data, data + 256, 0);
  reverse<<<1, 256>>>(data);
  ASSERT_EQ(hipDeviceSynchronize(), hipSuccess);
  EXPECT_EQ(data[0], 255);
  EXPECT_EQ(data[255], 0);
  ASSERT_EQ(hipHostFree(data), hipSuccess);
}
