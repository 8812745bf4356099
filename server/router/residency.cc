#include "server/router/residency.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"

namespace iskra {
namespace {

auto EngineSettings(const ModelSettings& settings) {
  return std::tuple(settings.context, settings.cache_ram_mib, settings.parallel, settings.chunk_tokens,
                    settings.cache_types(), settings.draft);
}

bool IsBusy(const ResidentEngine* engine) { return engine->users > 0; }

}  // namespace

std::shared_ptr<ResidentWeights> Residency::FindWeights(std::string_view identity) const {
  for (const auto& engine : engines_) {
    if (engine->weights->identity == identity) return engine->weights;
  }
  return nullptr;
}

ResidentEngine* Residency::FindEngine(const ModelSources& sources, const ModelSettings& settings) const {
  for (const auto& engine : engines_) {
    if (engine->weights->identity == sources.model && engine->draft_identity == sources.draft &&
        EngineSettings(engine->settings) == EngineSettings(settings)) {
      return engine.get();
    }
  }
  return nullptr;
}

absl::StatusOr<Placement> Residency::Admit(const ModelSources& sources,
                                           const std::shared_ptr<const ModelFile>& file,
                                           const ModelSettings& settings, const DraftingOptions& draft,
                                           const MemoryReading& memory) {
  StopDraining();
  ObserveDriver(memory, 0);
  const std::string& identity = sources.model;
  const int64_t ours = UsageWithout({}, "").allocated_bytes + pool_.bytes();
  const int64_t budget = MemoryBudget(memory, ours, device_, settings_);
  const absl::StatusOr<Sizing> least = LeastSizing(*file, settings, draft, budget, single_model_);
  const int64_t room = least.ok() ? budget - least->plan.total() : -1;

  // While memory is being allocated or freed the budget is too low, so nothing is refused, lowered or evicted
  // for lack of bytes.
  const bool short_of_bytes =
      UsageWithout({}, identity).bytes > room ||
      least->options.context < WantedContext(settings, file->meta().trained_context) ||
      least->options.draft.source != draft.source;
  if (short_of_bytes && !Settled()) return Placement{};
  if (!least.ok()) return least.status();

  const EngineList victims = ChooseVictims(identity, room);
  if (std::ranges::any_of(victims, IsBusy)) {
    for (const auto& engine : engines_) engine->draining = absl::c_linear_search(victims, engine.get());
    return Placement{};
  }

  // An engine that is being freed may still hold a victim's weights.
  if (!victims.empty() && being_freed_ > 0) return Placement{};

  auto engine = std::make_unique<ResidentEngine>();
  engine->settings = settings;
  engine->draft_identity = sources.draft;
  engine->sizing =
      WithSpareCache(*file, settings, *least, budget, room - UsageWithout(victims, identity).bytes);
  engine->weights = FindWeights(identity);
  if (engine->weights == nullptr) {
    engine->weights = std::make_shared<ResidentWeights>(identity, file, least->plan.weights);
  }
  Placement placement{engine.get(), Take(victims)};
  engines_.push_back(std::move(engine));
  return placement;
}

void Residency::StopDraining() {
  for (const auto& engine : engines_) engine->draining = false;
}

void Residency::MarkAllocated(ResidentEngine& engine) {
  engine.allocated = engine.weights->allocated = true;
  ++version_;
}

ResidentEngines Residency::TakeUnused() {
  EngineList unused;
  for (const auto& engine : engines_) {
    if (engine->presets == 0) unused.push_back(engine.get());
  }
  return Take(unused);
}

int64_t Residency::MostFreedBy(const ResidentEngines& engines) {
  int64_t bytes = 0;
  for (const auto& engine : engines) bytes += engine->sizing.plan.total();
  return bytes;
}

void Residency::MarkFreed(int count, int64_t bytes) {
  being_freed_ -= count;
  bytes_being_freed_ -= bytes;
  ++version_;
}

void Residency::ObserveDriver(const MemoryReading& memory, int64_t freed) {
  const Usage usage = UsageWithout({}, "");
  pool_.Observe(memory.driver_held, {usage.allocated_bytes, usage.bytes + bytes_being_freed_ - freed}, freed);
}

Residency::Usage Residency::UsageWithout(const EngineList& leaving, std::string_view incoming) const {
  Usage usage;
  const auto add = [&](int64_t bytes, bool allocated) {
    usage.bytes += bytes;
    if (allocated) usage.allocated_bytes += bytes;
  };
  std::set<const ResidentWeights*> counted;
  for (const auto& engine : engines_) {
    if (absl::c_linear_search(leaving, engine.get())) continue;
    add(engine->sizing.plan.total() - engine->sizing.plan.weights, engine->allocated);
    const ResidentWeights& weights = *engine->weights;
    if (weights.identity != incoming && counted.insert(&weights).second)
      add(weights.bytes, weights.allocated);
  }
  usage.files = static_cast<int>(counted.size());
  return usage;
}

Residency::EngineList Residency::ChooseVictims(std::string_view incoming, int64_t room) const {
  EngineList victims;
  for (const auto& engine : engines_) victims.push_back(engine.get());

  // With all of them gone it fits. Spare each one that can stay, the most valuable first.
  std::ranges::sort(victims, std::greater(),
                    [](const ResidentEngine* engine) { return std::pair(IsBusy(engine), engine->last_use); });
  for (const ResidentEngine* engine : EngineList(victims)) {
    EngineList others = victims;
    std::erase(others, engine);
    const Usage usage = UsageWithout(others, incoming);
    if (usage.bytes <= room && (settings_.models_max == 0 || usage.files < settings_.models_max)) {
      victims = std::move(others);
    }
  }
  return victims;
}

bool Residency::Settled() const {
  return being_freed_ == 0 &&
         std::ranges::all_of(engines_, [](const auto& engine) { return engine->allocated; });
}

ResidentEngines Residency::Take(const EngineList& leaving) {
  ResidentEngines taken;
  for (auto& engine : engines_) {
    if (absl::c_linear_search(leaving, engine.get())) taken.push_back(std::move(engine));
  }
  std::erase(engines_, nullptr);
  being_freed_ += static_cast<int>(taken.size());
  bytes_being_freed_ += MostFreedBy(taken);
  return taken;
}

}  // namespace iskra
