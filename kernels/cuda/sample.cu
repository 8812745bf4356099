// One block samples one row, by the Gumbel-max trick. Nothing is sorted: the cutoffs of top-k and top-p are
// distances, found by a radix select. Before its wait it reads only its SampleRow, which the host wrote.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/sample.h"
#include "kernels/cuda/select/radix_select.cuh"

namespace iskra::cuda {
namespace {

constexpr int kThreads = 1024;
constexpr int kMaxCandidates = 2 * kThreads;

using ScoredReduce = cub::BlockReduce<Scored, kThreads>;
using MassScan = cub::BlockScan<uint64_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct Shared {
  union {
    ScoredReduce::TempStorage reduce;
    MassScan::TempStorage scan;
  };
  RadixSelect<uint64_t, kThreads> select;
  Scored candidates[kMaxCandidates];
  int candidate_count;
  Scored best;
};

// A row's tokens: all of them, or a list that holds all that still matter.
struct Tokens {
  const float* logits;
  int count;
  const Scored* list = nullptr;

  // Each thread visits its own, in rising order of id if there is no list.
  template <typename Visit>
  __device__ void ForEach(const Visit& visit) const {
    if (list != nullptr) {
      for (int i = threadIdx.x; i < count; i += kThreads) visit(list[i]);
      return;
    }
    constexpr int kBatch = 8;
    for (int first = 4 * threadIdx.x; first < count; first += 4 * kThreads * kBatch) {
      float4 loaded[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int token = first + i * 4 * kThreads;
        if (token < count) loaded[i] = __ldcg(reinterpret_cast<const float4*>(logits + token));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int token = first + i * 4 * kThreads;
        if (token >= count) break;
        visit(Scored{loaded[i].x, token});
        if (token + 1 < count) visit(Scored{loaded[i].y, token + 1});
        if (token + 2 < count) visit(Scored{loaded[i].z, token + 2});
        if (token + 3 < count) visit(Scored{loaded[i].w, token + 3});
      }
    }
  }
};

__device__ Scored BlockBest(Shared& shared, Scored own) {
  __syncthreads();
  const Scored best =
      ScoredReduce(shared.reduce).Reduce(own, [](Scored a, Scored b) { return a.Beats(b) ? a : b; });
  if (threadIdx.x == 0) shared.best = best;
  __syncthreads();
  return shared.best;
}

// The best of the thread's logits and of the row's, and whether any is NaN or infinite.
struct Survey {
  Scored own = Scored::None();
  Scored best;
  bool broken = false;

  __device__ Survey(Shared& shared, const Tokens& all) {
    all.ForEach([&](Scored token) {
      broken |= IsBroken(token.score);
      if (token.score > own.score) own = token;
    });
    broken = __syncthreads_or(broken) != 0;
    best = BlockBest(shared, own);
  }
};

__device__ uint64_t TotalMass(Shared& shared, const Tokens& tokens, float best, uint32_t within) {
  uint64_t own = 0;
  uint64_t total;
  tokens.ForEach(
      [&](Scored token) { own += Distance(best, token.score) <= within ? Mass(best, token.score) : 0; });
  __syncthreads();
  MassScan(shared.scan).ExclusiveSum(own, own, total);
  return total;
}

// The least distance within which the tokens' masses, or else their number, reach `wanted`.
__device__ __noinline__ uint32_t FindCutoff(Shared& shared, Tokens tokens, float best, bool by_mass,
                                            uint64_t wanted) {
  const auto nearness = [&](Scored token) { return ~Distance(best, token.score); };
  const auto weight = [&](Scored token) { return by_mass ? Mass(best, token.score) : 1; };
  const auto exclusive_sum = [&](uint64_t own) {
    MassScan(shared.scan).ExclusiveSum(own, own);
    return own;
  };
  return ~shared.select.Find(wanted, tokens, nearness, weight, exclusive_sum).key;
}

// Tokens that include the best `count`: a short list where possible. At least `count` logits are as good as
// the count-th best of the threads' own best.
__device__ Tokens Shortlist(Shared& shared, const Tokens& all, const Survey& survey, int count) {
  if (count > kThreads) return all;
  const float best = survey.best.score;
  __syncthreads();
  shared.candidates[threadIdx.x] = survey.own;
  if (threadIdx.x == 0) shared.candidate_count = 0;
  const uint32_t within = FindCutoff(shared, {nullptr, kThreads, shared.candidates}, best, false, count);
  if (Distance(best, survey.own.score) <= within) {
    all.ForEach([&](Scored token) {
      if (Distance(best, token.score) > within) return;
      const int index = atomicAdd(&shared.candidate_count, 1);
      if (index < kMaxCandidates) shared.candidates[index] = token;
    });
  }
  __syncthreads();
  return shared.candidate_count <= kMaxCandidates ? Tokens{nullptr, shared.candidate_count, shared.candidates}
                                                  : all;
}

// Writes the likeliest tokens and returns the log of the softmax's denominator.
__device__ float Logprobs(Shared& shared, const Tokens& all, int count, SampleResult& result) {
  const Survey survey(shared, all);
  if (survey.broken) return 0;
  const float log_total =
      LogTotal(survey.best.score, TotalMass(shared, all, survey.best.score, kAnyDistance));
  const Tokens tokens = count > 1 ? Shortlist(shared, all, survey, count) : all;
  Scored last = survey.best;
  for (int i = 0; i < count; ++i) {
    if (i > 0) {
      Scored own = Scored::None();
      tokens.ForEach([&](Scored token) {
        if (last.Beats(token) && token.Beats(own)) own = token;
      });
      last = BlockBest(shared, own);
    }
    if (threadIdx.x == 0) {
      result.top_tokens[i] = last.token;
      result.top_logprobs[i] = last.score - log_total;
    }
  }
  return log_total;
}

__device__ void EditLogits(const SampleArgs& args, const SampleRow& row, float* logits) {
  for (int i = threadIdx.x; i < row.edits; i += kThreads) {
    const LogitEdit edit = args.edits[row.first_edit + i];
    const float original = __ldcg(logits + edit.token);
    if (row.top_logprobs >= 0) args.edits[row.first_edit + i].original = original;
    logits[edit.token] = Edited(original, edit, row);
  }
  __syncthreads();
  if (row.mask < 0) return;
  // A warp fetches 32 words at once, and then takes each word's 32 tokens side by side.
  const int lane = threadIdx.x % 32;
  for (int first = threadIdx.x - lane; 32 * first < args.vocab; first += kThreads) {
    const uint32_t own = 32 * (first + lane) < args.vocab ? args.masks[row.mask + first + lane] : 0;
    for (int i = 0; i < 32; ++i) {
      const uint32_t word = __shfl_sync(0xFFFFFFFF, own, i);
      const int token = 32 * (first + i) + lane;
      if (token < args.vocab && !MaskAllows(&word, lane)) logits[token] = -INFINITY;
    }
  }
  __syncthreads();
}

__device__ int32_t Draw(Shared& shared, const Tokens& all, const Survey& survey, const SampleRow& row) {
  const float best = survey.best.score;
  const Tokens tokens = row.top_k > 0 ? Shortlist(shared, all, survey, row.top_k) : all;
  uint32_t within = row.top_k > 0 ? FindCutoff(shared, tokens, best, false, row.top_k) : kAnyDistance;
  if (row.top_p < 1)
    within =
        FindCutoff(shared, tokens, best, true, TopPMass(TotalMass(shared, tokens, best, within), row.top_p));
  within = min(within, row.min_p_distance);
  Scored own = Scored::None();
  tokens.ForEach([&](Scored token) {
    if (Distance(best, token.score) > within) return;
    const Scored noisy = WithNoise(best, token.score, token.token, row);
    if (noisy.Beats(own)) own = noisy;
  });
  return BlockBest(shared, own).token;
}

__global__ void __launch_bounds__(kThreads) SampleKernel(const __grid_constant__ SampleArgs args) {
  __shared__ Shared shared;
  __shared__ int32_t row_words[sizeof(SampleRow) / 4];
  LetNextKernelStart();
  if (threadIdx.x < sizeof(SampleRow) / 4)
    row_words[threadIdx.x] = reinterpret_cast<const int32_t*>(args.rows + blockIdx.x)[threadIdx.x];
  __syncthreads();
  SampleRow row;
  memcpy(&row, row_words, sizeof(row));
  WaitForEarlierKernels();

  SampleResult& result = args.results[blockIdx.x];
  float* logits = args.logits + static_cast<int64_t>(row.logits_row) * args.stride;
  const Tokens all{logits, args.vocab};
  const float log_total = row.top_logprobs >= 0 ? Logprobs(shared, all, row.top_logprobs, result) : 0;
  EditLogits(args, row, logits);
  const Survey survey(shared, all);

  int32_t token = survey.best.token;
  if (survey.broken) {
    token = kNonFiniteLogits;
  } else if (survey.best.score == -INFINITY) {
    token = kNoTokenAllowed;
  } else if (row.temperature > 0) {
    token = Draw(shared, all, survey, row);
  }
  if (threadIdx.x == 0) {
    result.token = token;
    args.slot_tokens[row.slot] = max(token, 0);
  }
  if (row.top_logprobs < 0 || token < 0) return;
  if (threadIdx.x == 0) result.logprob = __ldcg(logits + token) - log_total;
  __syncthreads();
  for (int i = threadIdx.x; i < row.edits; i += kThreads) {
    if (args.edits[row.first_edit + i].token == token)
      result.logprob = args.edits[row.first_edit + i].original - log_total;
  }
}

}  // namespace

void Sample(const Gpu& gpu, const SampleArgs& args, int rows) {
  Launch(gpu, SampleKernel, {rows, kThreads}, args);
}

}  // namespace iskra::cuda
