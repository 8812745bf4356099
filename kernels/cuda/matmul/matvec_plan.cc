#include "kernels/cuda/matmul/matvec_plan.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cuda/matmul/gemm_plan.h"

namespace iskra::cuda {
namespace {

constexpr int kMaxStages = 24;
// This much per SM saturates an H100's memory. More only lengthens the queues in which every other load has
// to wait.
constexpr int kInFlightBytes = 40 << 10;
constexpr int kBytesPerClock = 13;  // An SM's part of that memory's rate.

constexpr auto kMatvecLaunchers = []<int... kKinds>(std::integer_sequence<int, kKinds...>) {
  return std::array{&LaunchMatvec<kKinds>...};
}(std::make_integer_sequence<int, std::size(kMatvecKinds)>{});

// No block has strips of two parts. Until the blocks are few enough, those that would take the least time
// grow.
void PartitionStrips(int most_blocks, const PackedLinear& weights, MatvecPlan& plan) {
  constexpr int kDequantizeBytes = 256;  // Dequantizing a tile takes about as long as reading this much more.
  const auto grown_cost = [&](int p) {
    return (plan.parts[p].block_strips + 1) * (weights.parts[p].bytes.tile + kDequantizeBytes);
  };
  for (MatvecPartPlan& part : plan.parts) part.block_strips = 1;
  while (true) {
    int blocks = 0;
    int cheapest = 0;
    for (int p = 0; p < weights.part_count; ++p) {
      plan.parts[p].first_block = blocks;
      blocks += CeilDiv(weights.parts[p].strips, plan.parts[p].block_strips);
      if (grown_cost(p) < grown_cost(cheapest)) cheapest = p;
    }
    if (blocks <= most_blocks) return;
    ++plan.parts[cheapest].block_strips;
  }
}

// A pass of one or two strips spends much of its time on the input, so such blocks split the groups of
// tokens instead.
void PartitionWork(const Gpu& gpu, const MatmulArgs& args, int group_tokens, MatvecPlan& plan) {
  int groups = CeilDiv(args.input.rows, group_tokens);
  PartitionStrips(gpu.sms, args.weights, plan);
  for (int blocks = gpu.sms / 2;
       plan.parts[0].block_strips <= 2 && groups % 2 == 0 && blocks >= args.weights.part_count; blocks /= 2) {
    PartitionStrips(blocks, args.weights, plan);
    ++plan.token_runs_log2;
    groups /= 2;
  }
  plan.block_tokens = groups * group_tokens;
}

// Returns whether every part gets three stages, with more than one strip in each where it could.
bool DivideMemory(const MatmulArgs& args, int token_groups, int shared_bytes, MatvecPlan& plan) {
  constexpr int kFloat = sizeof(float);
  const int tokens = args.experts.groups != nullptr ? args.experts.group_rows : args.input.rows;
  plan.shared_bytes = shared_bytes;
  plan.factors_offset = kMatvecSumsOffset + kMatvecWarps * std::min(8, tokens) * kSumStride * 2 * kFloat;
  plan.stages_offset = RoundUp(plan.factors_offset + tokens * kFloat, 128);
  plan.input_bytes = kMatvecWarps * std::min(8 * token_groups, tokens) * kOperandRowBytes;

  // A small matrix keeps few SMs busy, and each of those may go faster.
  int strips = 0;
  for (int p = 0; p < args.weights.part_count; ++p) strips += args.weights.parts[p].strips;
  const double busy_fraction =
      args.experts.groups != nullptr ? 1 : std::min(1.0, static_cast<double>(strips) / plan.blocks);

  bool roomy = true;
  for (int p = 0; p < args.weights.part_count; ++p) {
    const TileBytes bytes = args.weights.parts[p].bytes;
    MatvecPartPlan& part = plan.parts[p];
    for (int most = MaxPassStrips(bytes);; --most) {
      part.pass_strips = CeilDiv(part.block_strips, CeilDiv(part.block_strips, most));
      part.stage_bytes = RoundUp(plan.input_bytes + part.pass_strips * bytes.Strip(kMatvecWarps), 128);
      part.stages =
          std::min(kMaxStages, (shared_bytes - bytes.codebook - plan.stages_offset) / part.stage_bytes);
      if (part.stages >= 3 || most == 1) break;
    }
    const int weight_bytes = part.pass_strips * bytes.Strip(kMatvecWarps);
    const bool starts_early = token_groups == 1 && (args.experts.groups == nullptr || args.experts.settled);
    part.in_flight = std::min(part.stages, std::max(2, CeilDiv(kInFlightBytes, weight_bytes)));
    part.pace = starts_early ? CeilDiv(static_cast<int>(weight_bytes * busy_fraction), kBytesPerClock) : 0;

    roomy = roomy && part.stages >= (part.block_strips == 1 ? 2 : 3) &&
            part.pass_strips >= std::min({part.block_strips, MaxPassStrips(bytes), 2});
  }
  return roomy;
}

}  // namespace

void Matvec(const Gpu& gpu, const MatmulArgs& args) {
  MatvecPlan plan{.blocks = gpu.sms, .memory_queues = gpu.memory_queues};
  int kind = 0;
  if (args.experts.groups != nullptr) {
    // With more rows no other launch shares the SM, and a second block works while the first ends a pass.
    if (!args.experts.few_rows) plan.blocks *= 2;
    plan.parts[0].block_strips =
        CeilDiv(args.experts.likely_count * args.weights.parts[0].strips, plan.blocks);
  } else {
    // Stages of 32 tokens would crowd the weights out of a small shared memory.
    const int most_tokens =
        std::min(args.input.rows, gpu.shared_per_block > kPortableSharedPerBlock ? 32 : 16);
    for (kind = 1; 8 * kMatvecKinds[kind].token_groups < most_tokens;) ++kind;
    PartitionWork(gpu, args, 8 * kMatvecKinds[kind].token_groups, plan);
    const double cost =
        static_cast<double>(plan.parts[0].block_strips) * plan.block_tokens / kMatvecKinds[kind].tflops;
    if (args.input.rows > most_tokens && GemmForMatvec(gpu, args, cost)) return;
  }
  const int token_groups = kMatvecKinds[kind].token_groups;
  if (!DivideMemory(args, token_groups, gpu.SharedFor(MatvecResidentBlocks(token_groups)), plan))
    DivideMemory(args, token_groups, gpu.SharedFor(1), plan);
  kMatvecLaunchers[kind](gpu, args, plan);
}

}  // namespace iskra::cuda
