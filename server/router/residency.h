// The ledger of what is in memory: which weights and engines, how many bytes, and what must go to make room.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/router/backend.h"
#include "server/router/driver_pool.h"
#include "server/router/model_identity.h"
#include "server/router/sizing.h"
#include "server/settings/settings.h"

namespace iskra {

// Shared by all engines over one file.
struct ResidentWeights {
  std::string identity;
  std::shared_ptr<const ModelFile> file;
  int64_t bytes = 0;
  bool allocated = false;

  std::mutex loading;  // Guards `weights`. Only loads of this file wait for it.
  std::shared_ptr<const LoadedWeights> weights;
};

// Shared by all presets over one file whose engine settings and drafter are equal.
struct ResidentEngine {
  std::shared_ptr<ResidentWeights> weights;
  ModelSettings settings;  // Of the first of those presets.
  std::string draft_identity;
  Sizing sizing;
  bool has_room = false;  // What was evicted for it has been freed.
  bool allocated = false;

  int presets = 0;
  int users = 0;  // Leases, and loads under way. An engine that has any is never evicted.
  uint64_t last_use = 0;
  bool draining = false;  // It is to be evicted as soon as it has no users, so it must get no new ones.

  std::unique_ptr<Engine> engine;  // Written once, under weights->loading, before `allocated` is set.
};

// Taken out of the ledger. Destroying them frees their memory and is slow, so it is left to the caller.
using ResidentEngines = std::vector<std::unique_ptr<ResidentEngine>>;

struct Placement {
  ResidentEngine* engine = nullptr;  // Entered, but not allocated yet. Null means: ask again after a change.
  ResidentEngines evicted;           // To be destroyed before it is allocated.
};

// Allocates nothing and never waits. Not thread-safe.
class Residency {
 public:
  Residency(ServerSettings settings, DeviceInfo device, bool single_model)
      : settings_(std::move(settings)), device_(std::move(device)), single_model_(single_model) {}

  std::shared_ptr<ResidentWeights> FindWeights(std::string_view identity) const;
  ResidentEngine* FindEngine(const ModelSources& sources, const ModelSettings& settings) const;
  const ResidentEngines& engines() const { return engines_; }

  // Evicts the least recently used engines, idle ones first, until the new one fits by count and by bytes. If
  // any of them is busy, they are all marked as draining instead. Fails if it would not fit alone.
  absl::StatusOr<Placement> Admit(const ModelSources& sources, const std::shared_ptr<const ModelFile>& file,
                                  const ModelSettings& settings, const DraftingOptions& draft,
                                  const MemoryReading& memory);
  void StopDraining();

  void MarkAllocated(ResidentEngine& engine);

  // The engines that no preset refers to.
  ResidentEngines TakeUnused();

  // Other engines may keep some of the weights.
  static int64_t MostFreedBy(const ResidentEngines& engines);

  // Engines that were taken out have been destroyed. `bytes` is what MostFreedBy gave for them.
  void MarkFreed(int count, int64_t bytes);

  // To be called on unified memory after each load, and before and after engines are destroyed.
  void ObserveDriver(const MemoryReading& memory, int64_t freed);

  // A memory reading agrees with the ledger only if this was the same before and after it.
  uint64_t version() const { return version_; }

 private:
  using EngineList = std::vector<const ResidentEngine*>;

  struct Usage {
    int files = 0;
    int64_t bytes = 0;
    int64_t allocated_bytes = 0;
  };

  // Of all engines but `leaving`, and the weights of all files but `incoming`.
  Usage UsageWithout(const EngineList& leaving, std::string_view incoming) const;
  EngineList ChooseVictims(std::string_view incoming, int64_t room) const;
  bool Settled() const;
  ResidentEngines Take(const EngineList& leaving);

  const ServerSettings settings_;
  const DeviceInfo device_;
  const bool single_model_;
  ResidentEngines engines_;
  int being_freed_ = 0;
  int64_t bytes_being_freed_ = 0;  // At most.
  DriverPool pool_;
  uint64_t version_ = 0;
};

}  // namespace iskra
