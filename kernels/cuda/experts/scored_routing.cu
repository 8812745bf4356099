#include "kernels/cuda/common/tasks.cuh"
#include "kernels/cuda/experts/scored_routing.h"
#include "kernels/cuda/matmul/routing.cuh"
#include "kernels/scored_routing.h"

namespace iskra::cuda {
namespace {

// How many experts come before this one. The keys are padded with zeros.
__device__ int RankOf(const uint32_t* keys, int experts, int expert) {
  const uint32_t own = keys[expert];
  int rank = 0;
#pragma unroll 8
  for (int i = 0; i < experts; i += 4) {
    const uint4 four = *reinterpret_cast<const uint4*>(keys + i);
    const auto before = [&](uint32_t key, int other) { return key + (other < expert ? 1 : 0) > own ? 1 : 0; };
    rank += before(four.x, i) + before(four.y, i + 1) + before(four.z, i + 2) + before(four.w, i + 3);
  }
  return rank;
}

// A table may name an expert twice.
__device__ int TimesListed(const ScoredRouting& routing, int row, int expert) {
  const int entry = routing.tokens[row];
  const int token = entry >= 0 ? entry : __ldcg(routing.slot_tokens + ~entry);
  int times = 0;
#pragma unroll 8
  for (int i = 0; i < routing.active; ++i)
    times += static_cast<int>(__ldg(routing.table + token * routing.active + i)) == expert ? 1 : 0;
  return times;
}

// A block takes a row, and a thread one or two experts.
__global__ void __launch_bounds__(kTaskThreads)
    ScoreExpertsKernel(const __grid_constant__ ScoredRouting routing) {
  constexpr int kOwn = kMaxExperts / kTaskThreads;
  constexpr float kLeastScore = 1e-30F;  // Keeps a chosen expert's logit finite.
  __shared__ __align__(16) uint32_t keys[kMaxExperts];
  LetNextKernelStart();
  if (IsSpareBlock(routing.rows)) return;
  float* logits = routing.logits + blockIdx.x * (routing.experts + 1);
  const bool hashed = routing.table != nullptr;
  int times[kOwn] = {};
  float biases[kOwn] = {};
#pragma unroll
  for (int i = 0, expert = threadIdx.x; i < kOwn && expert < routing.experts; ++i, expert += kTaskThreads) {
    if (hashed) {
      times[i] = TimesListed(routing, blockIdx.x, expert);
    } else {
      biases[i] = __ldg(routing.biases + expert);
    }
  }
  WaitForEarlierKernels();

  float scores[kOwn];
#pragma unroll
  for (int i = 0, expert = threadIdx.x; i < kOwn; ++i, expert += kTaskThreads) {
    scores[i] = expert < routing.experts ? ExpertScore(__ldcg(logits + expert)) : 0;
    keys[expert] = expert < routing.experts ? OrderedKey(scores[i] + biases[i]) : 0;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0, expert = threadIdx.x; i < kOwn && expert < routing.experts; ++i, expert += kTaskThreads) {
    if (!hashed) times[i] = RankOf(keys, routing.experts, expert) < routing.active ? 1 : 0;
    logits[expert] =
        times[i] > 0 ? logf(fmaxf(static_cast<float>(times[i]) * scores[i], kLeastScore)) : -INFINITY;
  }
  if (threadIdx.x == 0) logits[routing.experts] = INFINITY;  // The shared expert's weight is its sigmoid.
}

}  // namespace

void ScoreExperts(const Gpu& gpu, const ScoredRouting& routing) {
  Launch(gpu, ScoreExpertsKernel, EvenGrid(gpu, routing.rows, {routing.rows, kTaskThreads}), routing);
}

}  // namespace iskra::cuda
