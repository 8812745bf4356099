// The fast Walsh-Hadamard transform.
#pragma once

namespace iskra::cuda {

// A block's threads transform each run of `run` values in place, and return the factor that makes that
// orthonormal.
__device__ inline float Hadamard(float* values, int count, int run) {
  __syncthreads();
  int step = 1;
  for (; 4 * step <= run; step *= 4) {
    for (int i = threadIdx.x; i < count / 4; i += blockDim.x) {
      float* at = values + 4 * i - 3 * (i & (step - 1));
      const float a = at[0], b = at[step], c = at[2 * step], d = at[3 * step];
      at[0] = (a + b) + (c + d);
      at[step] = (a - b) + (c - d);
      at[2 * step] = (a + b) - (c + d);
      at[3 * step] = (a - b) - (c - d);
    }
    __syncthreads();
  }
  for (int i = threadIdx.x; i < count / 2 && step < run; i += blockDim.x) {
    float* at = values + 2 * i - (i & (step - 1));
    const float a = at[0], b = at[step];
    at[0] = a + b;
    at[step] = a - b;
  }
  __syncthreads();
  return rsqrtf(static_cast<float>(run));
}

}  // namespace iskra::cuda
