#include "engine/device/planner.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"

namespace iskra {
namespace {

constexpr int64_t kPieceAlignment = 256;

}  // namespace

Planner::Planner(const ModelSpec& model, const ExecutorOptions& sizes)
    : spec(model), options(sizes), rows(std::max(sizes.limits.prompt_rows, sizes.limits.generated_rows)) {}

uint8_t* Planner::TakeCache(CacheKind kind, int64_t bytes, std::optional<int> shared) {
  uint8_t* data = placed() ? memory_ + cache_bytes_ : nullptr;
  if (shared) {
    const auto [known, added] = shared_caches_.try_emplace(*shared, data);
    if (!added) return known->second;
  }
  const auto [unit, count] = kind == CacheKind::kFull ? std::pair(&unit_bytes_.page, options.pages)
                             : kind == CacheKind::kWindow
                                 ? std::pair(&unit_bytes_.window_page, options.window_pages)
                                 : std::pair(&unit_bytes_.state, options.states);
  *unit += bytes;
  cache_bytes_ += RoundUp(bytes * count, kPieceAlignment);
  return data;
}

uint8_t* Planner::TakeScratch(std::string_view name, int64_t bytes) {
  Piece& piece = scratch_[std::string(name)];
  piece.bytes = std::max(piece.bytes, RoundUp(bytes, kPieceAlignment));
  return piece.data;
}

void Planner::Limit(std::string_view what, int value, int most, int multiple) {
  const auto refuse = [&](std::string_view reason, int bound) {
    status_.Update(absl::UnimplementedError(absl::StrCat(what, " is ", value, reason, bound)));
  };
  if (value > most) refuse(", above the GPU's limit of ", most);
  if (value % multiple != 0) refuse(", but a GPU needs a multiple of ", multiple);
}

std::vector<RopePair> Planner::RopePairs() const {
  std::vector<RopePair> pairs;
  for (const RopeConfig& rope : spec.ropes) {
    for (const float frequency : rope.frequencies)
      pairs.push_back({frequency, rope.magnitude, rope.temperature, rope.temperature_period});
  }
  return pairs;
}

int Planner::FirstPair(RopeId rope) const {
  size_t first = 0;
  for (const RopeConfig& earlier : spec.ropes | std::views::take(std::to_underlying(rope)))
    first += earlier.frequencies.size();
  return static_cast<int>(first);
}

ExecutorPlan Planner::plan() const {
  ExecutorPlan plan{
      {.cache = cache_bytes_, .cache_per_token = unit_bytes_.page / kPageTokens}, unit_bytes_, status_};
  for (const Piece& piece : scratch_ | std::views::values) plan.memory.workspace += piece.bytes;
  return plan;
}

void Planner::Place(uint8_t* memory) {
  memory_ = memory;
  memory += std::exchange(cache_bytes_, 0);
  for (Piece& piece : scratch_ | std::views::values) piece.data = std::exchange(memory, memory + piece.bytes);
  unit_bytes_ = {};
  shared_caches_.clear();
}

std::span<uint8_t> Planner::FindScratch(std::string_view name) const {
  const auto found = scratch_.find(name);
  return found == scratch_.end() ? std::span<uint8_t>() : std::span(found->second.data, found->second.bytes);
}

}  // namespace iskra
