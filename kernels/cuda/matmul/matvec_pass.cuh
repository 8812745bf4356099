// A matvec block's work: passes over the columns, each for a few strips and a few groups of 8 tokens.
#pragma once

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/matmul/matvec_plan.h"
#include "kernels/cuda/matmul/routing.cuh"

namespace iskra::cuda {

// A run of one part's strips, for a run of the tokens.
template <int kTokenGroups>
class DensePass {
 public:
  __device__ DensePass(const MatmulArgs& args, const MatvecPlan& plan, int part)
      : first_strip((StripRun(plan) - plan.parts[part].first_block) * plan.parts[part].block_strips),
        first_token(kTokenGroups == 1 ? 0
                                      : (blockIdx.x & ((1 << plan.token_runs_log2) - 1)) * plan.block_tokens),

        begin_token_(first_token),
        end_token_(kTokenGroups == 1 ? args.input.rows
                                     : min(first_token + plan.block_tokens, args.input.rows)),
        end_strip_(min(first_strip + plan.parts[part].block_strips, args.weights.parts[part].strips)),
        max_strips_(plan.parts[part].pass_strips) {}

  // The block's number, not counting those that differ only in their tokens.
  static __device__ int StripRun(const MatvecPlan& plan) {
    return static_cast<int>(blockIdx.x) >> (kTokenGroups == 1 ? 0 : plan.token_runs_log2);
  }

  __device__ bool done() const { return first_strip >= end_strip_; }
  __device__ int strips() const { return min(max_strips_, end_strip_ - first_strip); }
  __device__ int stacked_strip() const { return first_strip; }
  __device__ int tokens() const {
    return kTokenGroups == 1 ? end_token_ : min(8 * kTokenGroups, end_token_ - first_token);
  }
  __device__ int end_of_factors() const { return end_token_; }
  __device__ int held_tokens() const { return kTokenGroups == 1 ? end_token_ : 8; }
  __device__ bool last_group() const {
    return kTokenGroups == 1 || first_token + 8 * kTokenGroups >= end_token_;
  }

  __device__ void Next() {
    if (last_group()) first_strip += max_strips_;
    first_token = last_group() ? begin_token_ : first_token + 8 * kTokenGroups;
  }

  int first_strip;
  int first_token;

 private:
  int begin_token_;
  int end_token_;
  int end_strip_;
  int max_strips_;
};

// An equal part of the strips of all groups on an MoE's work list. The constructor waits for the list, and
// only then lets the next kernel start.
class ExpertPass {
 public:
  __device__ ExpertPass(const MatmulArgs& args, const MatvecPlan& plan, int /*part*/)
      : args_(args), plan_(plan) {
    const Router& single_token = args.experts.single_token;
    if (!args.experts.settled && single_token.logits == nullptr) WaitForEarlierKernels();
    const unsigned all =
        (single_token.logits != nullptr ? single_token.active : Uniform(__ldcg(args.experts.count))) *
        matrix_strips();
    const unsigned first = all * blockIdx.x / gridDim.x;
    left_ = static_cast<int>(all * (blockIdx.x + 1) / gridDim.x - first);
    group_ = static_cast<int>(first / matrix_strips());
    first_strip = static_cast<int>(first) - group_ * matrix_strips();
    if (!args.experts.settled) WaitForEarlierKernels();
    LetNextKernelStart();
    if (single_token.logits != nullptr) chosen_ = TopKExperts<false>(single_token, 0).expert;
    OpenGroup();
  }

  static __device__ int StripRun(const MatvecPlan& /*plan*/) { return 0; }

  __device__ bool done() const { return left_ <= 0; }
  __device__ int strips() const {
    return min(min(plan_.parts[0].pass_strips, left_), matrix_strips() - first_strip);
  }
  __device__ int stacked_strip() const { return expert_ * matrix_strips() + first_strip; }
  __device__ int tokens() const { return tokens_; }
  __device__ int held_tokens() const { return args_.experts.group_rows; }
  __device__ int end_of_factors() const { return 0; }
  __device__ bool last_group() const { return tokens_ < kMatvecGroupRows; }

  __device__ void Next() {
    const int taken = strips();
    left_ -= taken;
    first_strip += taken;
    if (first_strip < matrix_strips()) return;
    first_strip = 0;
    ++group_;
    OpenGroup();
  }

  int first_strip;
  int first_token = 0;

 private:
  __device__ int matrix_strips() const { return args_.weights.parts[0].strips; }

  __device__ void OpenGroup() {
    if (done()) return;
    const ExpertGroup group =
        args_.experts.single_token.logits != nullptr
            ? ExpertGroup{__shfl_sync(kWholeWarp, chosen_, group_), kMatvecGroupRows * group_, 1}
            : ReadGroup(args_.experts, group_);
    expert_ = Uniform(group.expert);
    first_token = Uniform(group.first_row);
    tokens_ = Uniform(group.rows);
  }

  const MatmulArgs& args_;
  const MatvecPlan& plan_;
  int left_;
  int group_;
  int chosen_ = 0;
  int expert_ = 0;
  int tokens_ = 0;
};

}  // namespace iskra::cuda
