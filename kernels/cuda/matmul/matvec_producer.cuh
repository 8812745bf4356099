// A matvec block's pipeline, and its two producer warps: one for the weights, and one for the input.
#pragma once

#include "kernels/cuda/common/memory_ticket.cuh"
#include "kernels/cuda/common/ring.cuh"
#include "kernels/cuda/matmul/matvec_plan.h"
#include "kernels/cuda/matmul/split_norm.cuh"

namespace iskra::cuda {

// At the start of a block's shared memory.
struct MatvecSignals {
  Ring::Barriers barriers;
  volatile int input_exists;
};

struct MatvecBlock {
  const MatmulArgs& args;
  const MatvecPlan& plan;
  const PackedPart& part;
  const MatvecPartPlan& part_plan;
  MatvecSignals& signals;
  uint32_t shared;  // The address that the plan's offsets count from.
  Ring ring;

  __device__ uint32_t Stage() const {
    return shared + plan.stages_offset + ring.stage() * part_plan.stage_bytes;
  }
  __device__ float* factors() const { return SharedPointer<float>(shared + plan.factors_offset); }
  __device__ float2* warp_sums() const { return SharedPointer<float2>(shared + kMatvecSumsOffset); }
};

// Until the input exists no stage can be full, so weights come at a set pace. From then on, each stage that
// fills lets one more start.
template <typename Pass>
__device__ void ProduceWeights(MatvecBlock& block, Pass pass, const MemoryTicket& ticket) {
  const MatvecPartPlan& plan = block.part_plan;
  const int strip_bytes = block.part.bytes.Strip(block.args.weights.k_tiles);
  const int piece_bytes = block.part.bytes.Strip(kMatvecWarps);
  const auto is_early = [&] { return Uniform(block.signals.input_exists) == 0; };

  bool early = plan.pace > 0;
  if (early) ticket.Wait(block.signals.input_exists);

  uint32_t due = Clock();
  Ring oldest = block.ring;
  for (int started = 0; !pass.done(); pass.Next()) {
    const uint8_t* from = block.part.data + static_cast<int64_t>(pass.stacked_strip()) * strip_bytes;
    const int strips = pass.strips();
    const Reuse reuse = pass.last_group() ? Reuse::kNone : Reuse::kLikely;
#pragma unroll 1
    for (int left = strip_bytes; left > 0; left -= piece_bytes, from += piece_bytes, ++started) {
      if (early) {
        while ((early = is_early()) && static_cast<int>(Clock() - due) < 0) __nanosleep(64);
        due += plan.pace;
      }
      if (started >= plan.in_flight) {
        if (!early) oldest.WaitFull();
        oldest.Advance();
      }
      block.ring.WaitEmpty();
      const int bytes = min(piece_bytes, left);
      const uint32_t to = block.Stage() + block.plan.input_bytes;
      block.ring.Copy([&](const auto& copy) {
        const uint8_t* piece = from;
#pragma unroll
        for (int s = 0; s < kPassStrips && s < strips; ++s, piece += strip_bytes)
          copy(to + s * piece_bytes, piece, bytes, reuse);
      });
      block.ring.Publish(strips * bytes);
      block.ring.Advance();
    }
  }
  ticket.End();
}

// Walks through the stages of a block's passes, and the block's ring with it.
template <typename Pass>
class InputCursor {
 public:
  __device__ InputCursor(MatvecBlock& block, const Pass& pass, int first_stage) : block_(block), pass_(pass) {
#pragma unroll 1
    for (; first_stage > 0 && !done(); --first_stage) Next();
  }

  __device__ bool done() const { return pass_.done(); }

  __device__ void Next() {
    block_.ring.Advance();
    k_ += kMatvecWarps;
    if (k_ < block_.args.weights.k_tiles) return;
    k_ = 0;
    pass_.Next();
  }

  // The stage must be empty.
  __device__ void Copy() const {
    const Operand& input = block_.args.input;
    const int tile_bytes = pass_.tokens() * kOperandRowBytes;
    const int tiles = min(kMatvecWarps, block_.args.weights.k_tiles - k_);
    const uint32_t stage = block_.Stage();
    block_.ring.Copy([&](const auto& copy) {
      if (pass_.tokens() == input.rows)
        return copy(stage, input.Tile(k_), tiles * tile_bytes, Reuse::kLikely);
      const uint8_t* from = input.Tile(k_) + pass_.first_token * kOperandRowBytes;
#pragma unroll
      for (int i = 0; i < kMatvecWarps && i < tiles; ++i, from += input.rows * kOperandRowBytes)
        copy(stage + i * tile_bytes, from, tile_bytes, Reuse::kLikely);
    });
    block_.ring.Publish(tiles * tile_bytes);
  }

 private:
  MatvecBlock& block_;
  Pass pass_;
  int k_ = 0;
};

// The consumer warps wait here, once, for the tokens' factors.
__device__ inline void WaitForFactors() {
  asm volatile("bar.sync 2, %0;" ::"n"((kMatvecWarps + 1) * kLanes) : "memory");
}
__device__ inline void PublishFactors() {
  asm volatile("bar.arrive 2, %0;" ::"n"((kMatvecWarps + 1) * kLanes) : "memory");
}

// From `first_stage` on. Also works out the tokens' factors: a few whenever the ring is full, and all before
// the second pass.
template <typename Pass>
__device__ void ProduceInputs(MatvecBlock& block, const Pass& pass, int first_stage) {
  InputCursor at(block, pass, first_stage);
  int in_first_pass = CeilDiv(block.args.weights.k_tiles, kMatvecWarps) - first_stage;
  WaitForEarlierKernels();
  block.signals.input_exists = 1;
  for (int token = pass.first_token;; at.Next(), --in_first_pass) {
    for (; token < pass.end_of_factors() && (in_first_pass <= 0 || !block.ring.IsEmpty());
         token += kFactorTokens) {
      WriteTokenFactors(block.args, token, Pass::StripRun(block.plan) == 0, block.factors());
      if (token + kFactorTokens >= pass.end_of_factors()) PublishFactors();
    }
    if (at.done()) return;
    block.ring.WaitEmpty();
    at.Copy();
  }
}

}  // namespace iskra::cuda
