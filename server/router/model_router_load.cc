// A load, on its own thread: find the file, wait for room, allocate, and answer the requests that waited.
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/router/model_router.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

constexpr int kProgressSteps = 20;

bool IsWanted(const ModelSlot& slot) { return slot.load_requested || !slot.waiters.empty(); }

void Describe(const std::string& path, const ModelText& text, const DeviceInfo& device, ModelSlot& slot) {
  const ResidentEngine& engine = *slot.engine;
  ModelInfo& info = slot.info;
  info.profile = std::make_shared<const ModelProfile>(
      info.id, path, info.settings, text.sampling, engine.sizing.options, device.name, text.tokenizer,
      text.chat_template, text.chat_template_error, text.purpose);
  info.meta = engine.weights->file->meta();
  info.meta->context = engine.sizing.options.context;
  info.warnings = slot.configured.warnings;
  std::vector<std::string> warnings = text.warnings;
  if (!engine.sizing.notice.empty()) warnings.push_back(engine.sizing.notice);
  for (std::string& warning : warnings) {
    spdlog::warn("{}: {}", info.id, warning);
    info.warnings.push_back(std::move(warning));
  }
}

}  // namespace

void ModelRouter::StartLoad(const SlotPointer& slot) {
  std::erase_if(loads_, [](const std::future<void>& load) {
    return load.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  slot->info.error.clear();
  SetState(*slot, ModelState::kLoading);
  const uint64_t arrival = slot->waiters.empty() ? ++ticks_ : slot->waiters.front()->arrival;
  loads_.push_back(std::async(std::launch::async, [this, slot, arrival] { RunLoad(slot, arrival); }));
}

void ModelRouter::RunLoad(const SlotPointer& slot, uint64_t arrival) {
  const ModelSlot::Clock::time_point start = ModelSlot::Clock::now();
  const absl::Status status = LoadSlot(*slot, arrival);
  const bool device_failed = !status.ok() && backend_->DeviceFailed();
  const Lock lock(mutex_);
  if (device_failed) on_fatal_(absl::InternalError(absl::StrCat("the device failed: ", status.message())));
  if (status.ok()) {
    const std::chrono::duration<double> elapsed = ModelSlot::Clock::now() - start;
    spdlog::info("{}: loaded on {} in {:.2f} s{}: {}", slot->info.id, backend_->device().name,
                 elapsed.count(), slot->engine->presets > 1 ? ", shared with another preset" : "",
                 DescribeSizing(slot->engine->sizing));
  }
  FinishLoad(slot, status);
}

absl::Status ModelRouter::LoadSlot(ModelSlot& slot, uint64_t arrival) {
  ASSIGN_OR_RETURN(const Incoming incoming, OpenModel(slot));

  // The tokenizer and the template take about as long as the weights, so they are built meanwhile. The future
  // is declared before the lock, because its destructor waits.
  std::atomic<bool> doomed = false;
  std::future<absl::StatusOr<ModelText>> pending_text = std::async(std::launch::async, [&] {
    absl::StatusOr<ModelText> text = incoming.file->LoadText(slot.configured.settings);
    doomed = !text.ok();
    return text;
  });

  Lock lock(mutex_);
  RETURN_IF_ERROR(AwaitAdmission(slot, incoming, arrival, lock));
  ResidentEngine& engine = *slot.engine;
  lock.unlock();
  const absl::Status allocated = Allocate(slot, engine, doomed);
  ASSIGN_OR_RETURN(ModelText text, pending_text.get());
  text.warnings.insert(text.warnings.end(), incoming.draft.warnings.begin(), incoming.draft.warnings.end());
  RETURN_IF_ERROR(allocated);
  lock.lock();
  residency_.MarkAllocated(engine);
  WatchDriverPool(lock);
  Describe(incoming.path, text, backend_->device(), slot);
  return absl::OkStatus();
}

absl::StatusOr<ModelRouter::Incoming> ModelRouter::OpenModel(ModelSlot& slot) {
  const ModelSettings& settings = slot.configured.settings;
  // A request does not wait for the hub when the cache has the model. Only -hf at the start asks for a newer
  // one.
  absl::StatusOr<std::filesystem::path> path = backend_->Locate(settings);
  if (settings.model.empty() && (!path.ok() || !ready_))
    path = Download(slot, {settings.hf_repo, settings.hf_file});
  RETURN_IF_ERROR(path.status());

  // Taken before the files are read, so that a reload sees a change that came in between.
  Incoming incoming{*path, IdentifySources(*path, settings)};
  {
    const Lock lock(mutex_);
    if (const auto weights = residency_.FindWeights(incoming.sources.model)) incoming.file = weights->file;
  }
  if (incoming.file == nullptr) {
    ASSIGN_OR_RETURN(incoming.file, backend_->Open(*path));
  }
  OpenDraft(slot, incoming);
  return incoming;
}

void ModelRouter::OpenDraft(ModelSlot& slot, Incoming& incoming) {
  const DraftSettings& settings = slot.configured.settings.draft;
  const auto open = [&] {
    incoming.draft = incoming.file->OpenDraft(settings);
    incoming.sources.draft = ModelIdentity(incoming.draft.path);
    const Lock lock(mutex_);
    slot.sources = incoming.sources;
  };
  open();
  if (!incoming.draft.missing) return;
  const absl::Status downloaded = Download(slot, *incoming.draft.missing).status();
  if (downloaded.ok()) return open();
  if (!incoming.draft.warnings.empty())
    incoming.draft.warnings = {absl::StrCat("the draft cannot work: ", downloaded.message())};
}

absl::StatusOr<std::filesystem::path> ModelRouter::Download(ModelSlot& slot, const HubModel& model) {
  const auto set_state = [&](ModelState state) {
    const Lock lock(mutex_);
    SetState(slot, state);
  };
  set_state(ModelState::kDownloading);
  absl::StatusOr<std::filesystem::path> path =
      backend_->Download(model, [&] { return slot.stop_loading.load(); });
  set_state(ModelState::kLoading);
  return path;
}

// On success the slot has an engine in the ledger, and whatever was in its way has been freed.
absl::Status ModelRouter::AwaitAdmission(ModelSlot& slot, const Incoming& incoming, uint64_t arrival,
                                         Lock& lock) {
  admission_queue_.insert(arrival);
  absl::StatusOr<Placement> placement = AwaitRoom(slot, incoming, arrival, lock);
  if (*admission_queue_.begin() == arrival) residency_.StopDraining();
  admission_queue_.erase(arrival);
  changed_.notify_all();
  if (!placement.ok()) return placement.status();

  slot.engine = placement->engine;
  ++slot.engine->presets;
  ++slot.engine->users;
  if (!slot.engine->draining) slot.engine->last_use = ++ticks_;
  for (const auto& evicted : placement->evicted) {
    for (const SlotPointer& other : slots_) {
      if (other->engine != evicted.get()) continue;
      spdlog::info("{}: evicted for {}", other->info.id, slot.info.id);
      Detach(*other, ModelState::kUnloaded);
    }
  }
  AdvanceAll();
  Free(std::move(placement->evicted), lock);
  slot.engine->has_room = true;
  return absl::OkStatus();
}

// Only the first in the queue may take room, so a large model is not starved by small ones. A preset that can
// share an engine needs none.
absl::StatusOr<Placement> ModelRouter::AwaitRoom(ModelSlot& slot, const Incoming& incoming, uint64_t arrival,
                                                 Lock& lock) {
  const ModelSettings& settings = slot.configured.settings;
  std::optional<MemoryReading> memory;
  while (IsWanted(slot)) {
    ResidentEngine* shared = residency_.FindEngine(incoming.sources, settings);
    if (shared != nullptr && shared->has_room) return Placement{shared};
    if (shared != nullptr || *admission_queue_.begin() != arrival) {
      memory.reset();
    } else if (!memory) {
      ASSIGN_OR_RETURN(memory, ReadMemory(lock));
      continue;
    } else {
      ASSIGN_OR_RETURN(Placement placement, residency_.Admit(incoming.sources, incoming.file, settings,
                                                             incoming.draft.options, *memory));
      if (placement.engine != nullptr) return placement;
      AdvanceAll();
      memory.reset();
    }
    changed_.wait(lock);
  }
  return absl::CancelledError();
}

// Of several presets that load one file at once, the first does the work. If it fails, the next one tries.
absl::Status ModelRouter::Allocate(ModelSlot& slot, ResidentEngine& engine, const std::atomic<bool>& doomed) {
  int reported_step = 0;
  const auto progress = [&](float done) {
    const Lock lock(mutex_);
    const int step = static_cast<int>(done * kProgressSteps);
    if (step > reported_step && !slot.retired) {
      reported_step = step;
      Publish({.model = slot.info.id, .state = ModelState::kLoading, .progress = done});
    }
    return !slot.stop_loading && !doomed;
  };
  ResidentWeights& weights = *engine.weights;
  const std::scoped_lock loading(weights.loading);
  if (weights.weights == nullptr) {
    ASSIGN_OR_RETURN(weights.weights, weights.file->LoadWeights(progress));
  }
  if (engine.engine != nullptr) return absl::OkStatus();
  absl::StatusOr<std::unique_ptr<Engine>> started = weights.weights->StartEngine(engine.sizing.options);
  if (!started.ok() && engine.sizing.options.draft.source != nullptr) {
    {
      const Lock lock(mutex_);
      LeaveOutDraft(engine.sizing, started.status().message());
    }
    started = weights.weights->StartEngine(engine.sizing.options);
  }
  ASSIGN_OR_RETURN(engine.engine, std::move(started));
  return absl::OkStatus();
}

void ModelRouter::FinishLoad(const SlotPointer& slot, const absl::Status& status) {
  if (slot->engine != nullptr) --slot->engine->users;
  if (status.ok()) {
    slot->load_requested = false;
    slot->last_use = ModelSlot::Clock::now();
    ready_ = true;
    SetState(*slot, ModelState::kLoaded);
    GrantWaiters(slot);  // Even if the engine is draining by now: each load serves those who waited for it.
  } else if (absl::IsCancelled(status) || slot->stop_loading) {
    Detach(*slot, ModelState::kUnloaded);
  } else {
    const absl::Status failure =
        absl::InternalError(absl::StrCat("model '", slot->info.id, "' failed to load: ", status.message()));
    slot->load_requested = false;
    slot->info.error = status.message();
    Detach(*slot, ModelState::kUnloaded);
    FailWaiters(*slot, failure);
    if (ready_) {
      spdlog::error("{}", failure.message());
    } else {
      on_fatal_(failure);
    }
  }
  AdvanceAll();
  changed_.notify_all();
}

}  // namespace iskra
