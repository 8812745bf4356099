// Requests, monitoring, reloads and housekeeping. The loads are in model_router_load.cc.
#include "server/router/model_router.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

using Clock = ModelSlot::Clock;

constexpr std::chrono::seconds kHealthCheckPeriod{1};

void LogCatalog(const Catalog& catalog) {
  for (const std::string& warning : catalog.warnings) spdlog::warn("{}", warning);
  if (catalog.models.empty()) {
    spdlog::warn(
        "there are no models: name one with -m or -hf, or several with --models-preset or --models-dir");
  }
  if (!catalog.ignored_keys.empty()) {
    spdlog::info("accepted without effect: {}", absl::StrJoin(catalog.ignored_keys, ", "));
  }
  for (const ModelInfo& model : catalog.models) {
    for (const std::string& warning : model.warnings) spdlog::warn("{}: {}", model.id, warning);
    if (!model.error.empty()) spdlog::error("{} is disabled: {}", model.id, model.error);
  }
}

absl::Status CheckUsable(const ModelInfo& model) {
  if (model.error.empty()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("model '", model.id, "' is disabled: ", model.error));
}

ModelInfo Snapshot(const ModelSlot& slot) {
  ModelInfo info = slot.info;
  info.waiting_requests = static_cast<int>(slot.waiters.size());
  if (info.state == ModelState::kLoaded) {
    info.stats = slot.engine->engine->stats();
    info.memory_bytes = slot.engine->sizing.plan.total();
  }
  return info;
}

std::optional<Clock::time_point> SleepTime(const ModelSlot& slot) {
  const int seconds = slot.configured.settings.sleep_idle_seconds;
  if (seconds < 0 || slot.info.state != ModelState::kLoaded || !slot.idle()) return std::nullopt;
  return slot.last_use + std::chrono::seconds(seconds);
}

void Revoke(ModelSlot& slot) {
  for (ServedModel& lease : slot.leases) lease.revoked = true;
  FailWaiters(slot, absl::UnavailableError(absl::StrCat("model '", slot.info.id, "' was unloaded")));
  slot.revoke_at.reset();
  slot.stop_loading = true;
}

}  // namespace

void FailWaiters(ModelSlot& slot, const absl::Status& status) {
  for (ModelWaiter* waiter : std::exchange(slot.waiters, {})) {
    waiter->answer = status;
    waiter->answered.notify_one();
  }
}

absl::StatusOr<std::unique_ptr<ModelRouter>> ModelRouter::Create(CommandLine command_line,
                                                                 std::shared_ptr<const ModelBackend> backend,
                                                                 FatalHandler on_fatal) {
  ASSIGN_OR_RETURN(const Catalog catalog, BuildCatalog(command_line, *backend));
  LogCatalog(catalog);
  auto router =
      std::make_unique<ModelRouter>(std::move(command_line), std::move(backend), std::move(on_fatal));
  const Lock lock(router->mutex_);
  router->Install(catalog, {});
  return router;
}

ModelRouter::ModelRouter(CommandLine command_line, std::shared_ptr<const ModelBackend> backend,
                         FatalHandler on_fatal)
    : command_line_(std::move(command_line)),
      backend_(std::move(backend)),
      on_fatal_(std::move(on_fatal)),
      ready_(!command_line_.names_model()),
      residency_(command_line_.settings.server, backend_->device(), command_line_.names_model()),
      housekeeper_([this] { Housekeep(); }) {}

ModelRouter::~ModelRouter() {
  Close();
  Lock lock(mutex_);
  destroying_ = true;
  changed_.notify_all();
  const std::list<std::future<void>> loads = std::exchange(loads_, {});
  lock.unlock();
  housekeeper_.join();
  for (const std::future<void>& load : loads) load.wait();
}

void ModelRouter::LoadStartupModels() {
  const Lock lock(mutex_);
  for (const SlotPointer& slot : slots_) {
    if (single_model() || slot->configured.loads_on_startup()) {
      slot->load_requested = true;
      Advance(slot);
    }
  }
}

std::vector<ModelInfo> ModelRouter::List() {
  std::vector<ModelInfo> models;
  {
    const Lock lock(mutex_);
    for (const auto& [id, slot] : current_) models.push_back(Snapshot(*slot));
  }
  for (ModelInfo& model : models) model = WithMeta(std::move(model));
  return models;
}

absl::StatusOr<ModelInfo> ModelRouter::Find(std::string_view name) {
  Lock lock(mutex_);
  ASSIGN_OR_RETURN(const SlotPointer slot, Lookup(name));
  ModelInfo info = Snapshot(*slot);
  lock.unlock();
  return WithMeta(std::move(info));
}

ModelInfo ModelRouter::WithMeta(ModelInfo info) {
  if (info.meta) return info;
  info.meta = meta_cache_.Get(info.settings, *backend_);
  if (info.meta) info.meta->context = WantedContext(info.settings, info.meta->trained_context);
  return info;
}

std::shared_ptr<EventStream> ModelRouter::Subscribe() {
  const Lock lock(mutex_);
  std::erase_if(subscribers_,
                [](const std::weak_ptr<EventStream>& subscriber) { return subscriber.expired(); });
  auto stream = std::make_shared<EventStream>();
  subscribers_.push_back(stream);
  return stream;
}

class ModelRouter::Ticket final : public ModelTicket {
 public:
  // Needs the lock held.
  Ticket(ModelRouter& router, SlotPointer slot)
      : router_(router), slot_(std::move(slot)), waiter_{.arrival = ++router.ticks_} {
    slot_->waiters.push_back(&waiter_);
    router_.Advance(slot_);
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  ~Ticket() override {
    const Lock lock(router_.mutex_);
    if (waiter_.answer) return;
    slot_->waiters.remove(&waiter_);
    router_.Advance(slot_);
    router_.changed_.notify_all();
  }

  const std::string& model_id() const override { return slot_->configured.id; }

  absl::StatusOr<ModelLease> Wait(std::chrono::milliseconds timeout) override {
    Lock lock(router_.mutex_);
    waiter_.answered.wait_for(lock, timeout, [&] { return waiter_.answer.has_value(); });
    return std::move(waiter_.answer).value_or(ModelLease());
  }

 private:
  ModelRouter& router_;
  SlotPointer slot_;
  ModelWaiter waiter_;
};

absl::StatusOr<std::unique_ptr<ModelTicket>> ModelRouter::Request(std::string_view name,
                                                                  std::optional<bool> autoload) {
  const Lock lock(mutex_);
  ASSIGN_OR_RETURN(SlotPointer slot, LookupForRequest(name, autoload));
  return std::make_unique<Ticket>(*this, std::move(slot));
}

absl::Status ModelRouter::Load(std::string_view name) {
  const Lock lock(mutex_);
  ASSIGN_OR_RETURN(const SlotPointer slot, Lookup(name));
  RETURN_IF_ERROR(CheckUsable(slot->configured));
  if (slot->loading() || slot->info.state == ModelState::kLoaded) {
    return absl::FailedPreconditionError(absl::StrCat("model '", slot->info.id, "' is already running"));
  }
  slot->load_requested = true;
  Advance(slot);
  return absl::OkStatus();
}

absl::Status ModelRouter::Unload(std::string_view name) {
  Lock lock(mutex_);
  ASSIGN_OR_RETURN(const SlotPointer slot, Lookup(name));
  if (slot->info.state == ModelState::kUnloaded) {
    return absl::FailedPreconditionError(absl::StrCat("model '", slot->info.id, "' is not running"));
  }
  slot->revoke_at = Clock::now() + std::chrono::seconds(slot->configured.settings.stop_timeout_seconds);
  Retire(slot);
  current_[slot->info.id] = slots_.emplace_back(std::make_shared<ModelSlot>(slot->configured));
  Sweep(lock);
  return absl::OkStatus();
}

absl::Status ModelRouter::Reload() {
  const std::scoped_lock one_at_a_time(reload_mutex_);
  absl::StatusOr<Catalog> catalog = BuildCatalog(command_line_, *backend_);
  if (catalog.ok() && !catalog->file_errors.empty()) {
    catalog = absl::InvalidArgumentError(absl::StrJoin(catalog->file_errors, "\n"));
  }
  if (!catalog.ok()) {
    const std::string message =
        absl::StrCat("the previous configuration stays: ", catalog.status().message());
    spdlog::error("{}", message);
    return absl::InvalidArgumentError(message);
  }
  LogCatalog(*catalog);
  std::map<std::string, ModelSources> sources;  // Of the models that have been read.
  Lock lock(mutex_);
  for (const auto& [id, slot] : current_) {
    if (slot->sources) sources[id] = {};
  }
  lock.unlock();
  for (const ModelInfo& model : catalog->models) {
    if (sources.contains(model.id)) sources[model.id] = CurrentSources(model.settings, *backend_);
  }
  lock.lock();
  Install(*catalog, sources);
  Publish({.kind = RouterEvent::Kind::kModelsReload, .model = "*"});
  Sweep(lock);
  return absl::OkStatus();
}

void ModelRouter::Close() {
  const Lock lock(mutex_);
  closed_ = true;
  AdvanceAll();
  changed_.notify_all();
}

absl::StatusOr<ModelRouter::SlotPointer> ModelRouter::Lookup(std::string_view name) const {
  if (single_model()) return current_.begin()->second;
  if (const auto found = names_.find(name); found != names_.end()) return current_.at(found->second);
  std::vector<std::string_view> ids;
  for (const auto& [id, slot] : current_) {
    if (!slot->configured.hidden) ids.push_back(id);
  }
  return absl::NotFoundError(
      absl::StrCat(name.empty() ? "model name is missing from the request"
                                : absl::StrCat("model ", Quoted(name), " not found"),
                   ids.empty() ? "; there are no models" : "; the models are: ", absl::StrJoin(ids, ", ")));
}

absl::StatusOr<ModelRouter::SlotPointer> ModelRouter::LookupForRequest(std::string_view name,
                                                                       std::optional<bool> autoload) const {
  if (closed_) return absl::UnavailableError("the server is shutting down");
  if (!ready_) return absl::UnavailableError("Loading model");
  const ServerSettings& server = settings().server;
  if (!names_.contains(name) && !server.default_model.empty()) name = server.default_model;
  ASSIGN_OR_RETURN(SlotPointer slot, Lookup(name));
  RETURN_IF_ERROR(CheckUsable(slot->configured));
  const bool may_load = single_model() || autoload.value_or(server.models_autoload);
  if (slot->info.state == ModelState::kUnloaded && !may_load) {
    return absl::FailedPreconditionError(absl::StrCat("model '", slot->info.id, "' is not loaded"));
  }
  return slot;
}

void ModelRouter::Install(const Catalog& catalog, const std::map<std::string, ModelSources>& sources) {
  const auto unchanged = [&](const ModelSlot& slot, const ModelInfo& model) {
    const bool replaced = slot.sources && sources.contains(model.id) && slot.sources != sources.at(model.id);
    const ModelInfo& before = slot.configured;
    return !replaced && before.settings == model.settings && before.error == model.error &&
           before.hidden == model.hidden;
  };
  std::map<std::string, SlotPointer> previous = std::exchange(current_, {});
  for (const ModelInfo& model : catalog.models) {
    const auto old = previous.find(model.id);
    const bool keep = old != previous.end() && unchanged(*old->second, model);
    current_[model.id] = keep ? old->second : slots_.emplace_back(std::make_shared<ModelSlot>(model));
    if (keep) previous.erase(old);
  }
  for (const auto& [id, slot] : previous) {
    Retire(slot);
    if (!current_.contains(id)) Publish({.kind = RouterEvent::Kind::kModelRemove, .model = id});
  }
  names_ = catalog.names;
}

void ModelRouter::Retire(const SlotPointer& slot) {
  if (slot->info.state != ModelState::kUnloaded) {
    spdlog::info("{}: unloading", slot->info.id);
    Publish({.model = slot->info.id, .state = ModelState::kUnloaded});
  }
  slot->retired = true;
  Advance(slot);
  changed_.notify_all();
}

// Does whatever the slot's state now allows for those who want it.
void ModelRouter::Advance(const SlotPointer& slot) {
  if (closed_ || slot->retired) {
    slot->load_requested = false;
    slot->stop_loading = slot->waiters.empty();
  }
  if (slot->info.state == ModelState::kLoaded) {
    if (!slot->engine->draining) GrantWaiters(slot);
  } else if (!slot->loading() && (slot->load_requested || !slot->waiters.empty())) {
    StartLoad(slot);
  }
}

void ModelRouter::AdvanceAll() {
  for (const SlotPointer& slot : slots_) Advance(slot);
}

void ModelRouter::GrantWaiters(const SlotPointer& slot) {
  for (ModelWaiter* waiter : std::exchange(slot->waiters, {})) {
    const auto served =
        slot->leases.emplace(slot->leases.end(), *slot->info.profile, slot->engine->engine.get());
    ++slot->engine->users;
    slot->engine->last_use = ++ticks_;
    waiter->answer = ModelLease(&*served, [this, slot, served](const ServedModel* /*same*/) {
      const Lock lock(mutex_);
      slot->leases.erase(served);
      slot->last_use = Clock::now();
      ResidentEngine& engine = *slot->engine;
      --engine.users;
      if (!engine.draining) engine.last_use = ++ticks_;  // Or the choice of what to drain would never settle.
      changed_.notify_all();
    });
    waiter->answered.notify_one();
  }
}

void ModelRouter::Detach(ModelSlot& slot, ModelState state) {
  if (slot.engine != nullptr) --std::exchange(slot.engine, nullptr)->presets;
  if (state == ModelState::kUnloaded) {
    slot.info.profile.reset();
    slot.info.meta.reset();
  }
  SetState(slot, state);
}

void ModelRouter::SetState(ModelSlot& slot, ModelState state) {
  slot.info.state = state;
  if (!slot.retired) Publish({.model = slot.info.id, .state = state, .error = slot.info.error});
}

void ModelRouter::Publish(const RouterEvent& event) {
  for (const std::weak_ptr<EventStream>& subscriber : subscribers_) {
    if (const std::shared_ptr<EventStream> stream = subscriber.lock()) stream->Push(event);
  }
}

// Does what is due, and returns when it should be called again.
Clock::time_point ModelRouter::Sweep(Lock& lock) {
  const Clock::time_point now = Clock::now();
  Clock::time_point next = now + kHealthCheckPeriod;
  const auto due = [&](std::optional<Clock::time_point> time) {
    if (time > now) next = std::min(next, *time);
    return time && time <= now;
  };
  for (const SlotPointer& slot : slots_) {
    if (due(slot->revoke_at)) {
      Revoke(*slot);
      changed_.notify_all();
    }
    if (slot->retired && slot->idle()) {
      Detach(*slot, ModelState::kUnloaded);
    } else if (due(SleepTime(*slot))) {
      spdlog::info("{}: idle, going to sleep", slot->info.id);
      Detach(*slot, ModelState::kSleeping);
    }
  }
  std::erase_if(slots_, [](const SlotPointer& slot) { return slot->retired && slot->idle(); });
  ResidentEngines unused = residency_.TakeUnused();
  if (unused.empty()) return next;
  Free(std::move(unused), lock);
  return now;  // The lock was released, so a change may have gone unseen.
}

void ModelRouter::Free(ResidentEngines engines, Lock& lock) {
  if (engines.empty()) return;
  const int count = static_cast<int>(engines.size());
  const int64_t bytes = Residency::MostFreedBy(engines);
  WatchDriverPool(lock);
  lock.unlock();
  engines.clear();
  malloc_trim(0);  // Or the allocator would keep the vocabulary's pages.
  lock.lock();
  WatchDriverPool(lock, bytes);
  residency_.MarkFreed(count, bytes);
  changed_.notify_all();
}

// The reading agrees with the ledger as it is on return.
absl::StatusOr<MemoryReading> ModelRouter::ReadMemory(Lock& lock) {
  while (true) {
    const uint64_t version = residency_.version();
    lock.unlock();
    absl::StatusOr<MemoryReading> reading = backend_->ReadMemory();
    lock.lock();
    if (version == residency_.version()) return reading;
  }
}

void ModelRouter::WatchDriverPool(Lock& lock, int64_t freed) {
  if (!HasUnifiedMemory(backend_->device())) return;
  if (const absl::StatusOr<MemoryReading> memory = ReadMemory(lock); memory.ok())
    residency_.ObserveDriver(*memory, freed);
}

void ModelRouter::Housekeep() {
  Lock lock(mutex_);
  while (!destroying_) {
    const Clock::time_point next = Sweep(lock);
    for (const auto& engine : residency_.engines()) {
      if (engine->allocated && engine->engine->stats().failed) {
        on_fatal_(absl::InternalError(absl::StrCat("the device failed: ", backend_->device().name)));
      }
    }
    changed_.wait_until(lock, next);
  }
}

}  // namespace iskra
