#include "kernels/cuda/compressed_attention/rows.cuh"

namespace iskra::cuda {
namespace {

// A task is a token's group.
__global__ void __launch_bounds__(kTaskThreads)
    JoinGroupsKernel(GroupedRows grouped, const float* products, int rank, Operand output) {
  LetNextKernelStart();
  ForEachTask(grouped.tokens * grouped.groups, [&](int task) {
    const int token = task / grouped.groups;
    const int group = task % grouped.groups;
    WaitForEarlierKernels();
    for (int i = 4 * threadIdx.x; i < rank; i += 4 * kTaskThreads) {
      const float4 v = LoadAs<float4>(products + int64_t{grouped.Row(group, token)} * rank + i);
      output.At<uint2>(token, group * rank + i) = {PackHalves(v.x * kGatedScale, v.y * kGatedScale),
                                                   PackHalves(v.z * kGatedScale, v.w * kGatedScale)};
    }
  });
}

}  // namespace

void JoinGroups(const Gpu& gpu, const GroupedRows& grouped, const float* products, int rank,
                const Operand& output) {
  Launch(gpu, JoinGroupsKernel, TaskGrid(gpu, grouped.tokens, grouped.tokens * grouped.groups), grouped,
         products, rank, output);
}

}  // namespace iskra::cuda
