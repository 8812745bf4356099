#include "kernels/cuda/matmul/gemm_plan.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "kernels/layout/layouts.h"

namespace iskra::cuda {
namespace {

constexpr int kMaxGemmStages = 16;
constexpr int kTileCount = std::size(kGemmTiles);

constexpr auto kLaunchers = []<int... kTiles>(std::integer_sequence<int, kTiles...>) {
  return std::array{&LaunchGemm<kTiles>...};
}(std::make_integer_sequence<int, kTileCount>{});

std::optional<GemmPlan> MakePlan(const Gpu& gpu, const MatmulArgs& args, const GemmTile& tile) {
  if (tile.group_mma && !gpu.group_mma) return std::nullopt;
  if (tile.tokens < args.experts.group_rows) return std::nullopt;
  GemmPlan plan{.token_tiles = args.experts.groups != nullptr ? args.experts.likely_count
                                                              : CeilDiv(args.input.rows, tile.tokens)};
  int slot_bytes = 0;
  int codebook_bytes = 0;
  for (int p = 0; p < args.weights.part_count; ++p) {
    const PackedPart& part = args.weights.parts[p];
    if (tile.for_matvec && LayoutScalesSums(part.layout)) return std::nullopt;
    plan.first_band[p] = plan.bands;
    plan.bands += CeilDiv(part.strips, tile.warps * tile.strips);
    slot_bytes = std::max(slot_bytes, part.bytes.header + part.bytes.tile);
    codebook_bytes = std::max(codebook_bytes, part.bytes.codebook);
  }
  plan.tiles = plan.bands * plan.token_tiles;
  plan.stage_bytes = RoundUp(tile.tokens * kOperandRowBytes + tile.warps * tile.strips * slot_bytes, 1024);
  plan.stages = std::min((gpu.SharedFor(tile.blocks) - kGemmRingOffset - codebook_bytes) / plan.stage_bytes,
                         kMaxGemmStages);
  return plan.stages >= 2 ? std::optional(plan) : std::nullopt;
}

// In GemmForMatvec's units: the busiest SM's products, at the rate that the tile reaches with that many
// blocks on it.
double Cost(const Gpu& gpu, const GemmTile& tile, const GemmPlan& plan) {
  const int tiles = CeilDiv(plan.tiles, gpu.sms);
  const double waves = tiles >= tile.blocks ? tiles : 0.7 * tiles + 0.3 * tile.blocks;
  return waves * tile.warps * tile.strips * tile.tokens / tile.tflops * (plan.stages == 2 ? 1.3 : 1);
}

bool Suits(const Gpu& gpu, const GemmTile& tile, bool for_matvec) {
  return tile.group_mma == gpu.group_mma && tile.for_matvec == for_matvec;
}

bool MultiplyIfCheaper(const Gpu& gpu, const MatmulArgs& args, bool for_matvec, double least) {
  std::optional<int> best;
  for (int i = 0; i < kTileCount; ++i) {
    if (!Suits(gpu, kGemmTiles[i], for_matvec)) continue;
    const std::optional<GemmPlan> plan = MakePlan(gpu, args, kGemmTiles[i]);
    if (plan && Cost(gpu, kGemmTiles[i], *plan) < least) {
      best = i;
      least = Cost(gpu, kGemmTiles[i], *plan);
    }
  }
  return best && GemmWithTile(gpu, args, *best);
}

}  // namespace

bool GemmWithTile(const Gpu& gpu, const MatmulArgs& args, int tile) {
  const std::optional<GemmPlan> plan = MakePlan(gpu, args, kGemmTiles[tile]);
  if (plan) kLaunchers[tile](gpu, args, *plan);
  return plan.has_value();
}

int GemmGroupRows(const Gpu& gpu, int mean_rows) {
  const auto cost = [&](const GemmTile& tile) {
    // An expert's last group is half full on average.
    const double padded_rows = std::max(tile.tokens, mean_rows + tile.tokens / 2);
    return std::pair(!Suits(gpu, tile, false), padded_rows / tile.tflops);
  };
  return std::ranges::min_element(kGemmTiles, {}, cost)->tokens;
}

void Gemm(const Gpu& gpu, const MatmulArgs& args) {
  CHECK(MultiplyIfCheaper(gpu, args, false, std::numeric_limits<double>::infinity()))
      << "no GEMM tile fits these weights";
}

bool GemmForMatvec(const Gpu& gpu, const MatmulArgs& args, double cost) {
  return MultiplyIfCheaper(gpu, args, true, cost);
}

}  // namespace iskra::cuda
