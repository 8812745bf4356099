// The router. One mutex guards its books and is never held while anything is read, loaded or freed. Each load
// has a thread of its own, and one more thread puts models to sleep and frees what is no longer used.
#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "server/router/backend.h"
#include "server/router/catalog.h"
#include "server/router/meta_cache.h"
#include "server/router/residency.h"
#include "server/router/router.h"
#include "server/router/slot.h"
#include "server/settings/command_line.h"

namespace iskra {

class ModelRouter final : public Router {
 public:
  // Called when the process cannot go on: its only model failed to load, or the device failed. It must not
  // call the router.
  using FatalHandler = std::function<void(absl::Status)>;

  static absl::StatusOr<std::unique_ptr<ModelRouter>> Create(CommandLine command_line,
                                                             std::shared_ptr<const ModelBackend> backend,
                                                             FatalHandler on_fatal);
  ModelRouter(CommandLine command_line, std::shared_ptr<const ModelBackend> backend, FatalHandler on_fatal);
  ~ModelRouter() override;

  // Starts loading the single model, or those with load-on-startup.
  void LoadStartupModels();

  const Settings& settings() const override { return command_line_.settings; }
  bool single_model() const override { return command_line_.names_model(); }
  bool ready() const override { return ready_; }
  std::vector<ModelInfo> List() override;
  absl::StatusOr<ModelInfo> Find(std::string_view name) override;
  std::shared_ptr<EventStream> Subscribe() override;
  absl::StatusOr<std::unique_ptr<ModelTicket>> Request(std::string_view name,
                                                       std::optional<bool> autoload) override;
  absl::Status Load(std::string_view name) override;
  absl::Status Unload(std::string_view name) override;
  absl::Status Reload() override;
  void Close() override;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using SlotPointer = std::shared_ptr<ModelSlot>;

  class Ticket;

  // A model on its way into memory.
  struct Incoming {
    std::string path;
    ModelSources sources;
    std::shared_ptr<const ModelFile> file;
    ModelDraft draft;
  };

  // These need the lock held. Those that take it release it for a while.
  absl::StatusOr<SlotPointer> Lookup(std::string_view name) const;
  absl::StatusOr<SlotPointer> LookupForRequest(std::string_view name, std::optional<bool> autoload) const;
  void Install(const Catalog& catalog, const std::map<std::string, ModelSources>& sources);
  void Retire(const SlotPointer& slot);
  void Advance(const SlotPointer& slot);
  void AdvanceAll();
  void GrantWaiters(const SlotPointer& slot);
  void Detach(ModelSlot& slot, ModelState state);
  void SetState(ModelSlot& slot, ModelState state);
  void Publish(const RouterEvent& event);
  ModelSlot::Clock::time_point Sweep(Lock& lock);
  void Free(ResidentEngines engines, Lock& lock);
  absl::StatusOr<MemoryReading> ReadMemory(Lock& lock);
  void WatchDriverPool(Lock& lock, int64_t freed = 0);
  void StartLoad(const SlotPointer& slot);
  absl::Status AwaitAdmission(ModelSlot& slot, const Incoming& incoming, uint64_t arrival, Lock& lock);
  absl::StatusOr<Placement> AwaitRoom(ModelSlot& slot, const Incoming& incoming, uint64_t arrival,
                                      Lock& lock);
  void FinishLoad(const SlotPointer& slot, const absl::Status& status);

  // These are called without it.
  ModelInfo WithMeta(ModelInfo info);
  void Housekeep();
  void RunLoad(const SlotPointer& slot, uint64_t arrival);
  absl::Status LoadSlot(ModelSlot& slot, uint64_t arrival);
  absl::StatusOr<Incoming> OpenModel(ModelSlot& slot);
  void OpenDraft(ModelSlot& slot, Incoming& incoming);
  absl::StatusOr<std::filesystem::path> Download(ModelSlot& slot, const HubModel& model);
  absl::Status Allocate(ModelSlot& slot, ResidentEngine& engine, const std::atomic<bool>& doomed);

  const CommandLine command_line_;
  const std::shared_ptr<const ModelBackend> backend_;
  const FatalHandler on_fatal_;
  std::atomic<bool> ready_;
  MetaCache meta_cache_;
  std::mutex reload_mutex_;

  std::mutex mutex_;
  std::condition_variable changed_;  // For the loads and the housekeeper.
  std::map<std::string, std::string, std::less<>> names_;
  std::map<std::string, SlotPointer> current_;  // By id.
  std::vector<SlotPointer> slots_;              // Those, and the retired ones that still have requests.
  Residency residency_;
  std::set<uint64_t> admission_queue_;  // The loads that wait for room, by their first request's arrival.
  uint64_t ticks_ = 0;                  // Orders arrivals and uses.
  std::list<std::future<void>> loads_;
  std::vector<std::weak_ptr<EventStream>> subscribers_;
  bool closed_ = false;
  bool destroying_ = false;
  std::thread housekeeper_;
};

// Ends each wait with `status`.
void FailWaiters(ModelSlot& slot, const absl::Status& status);

}  // namespace iskra
