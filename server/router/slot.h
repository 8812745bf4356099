// The router's record of one model id.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <optional>

#include "absl/status/statusor.h"
#include "server/router/model_info.h"
#include "server/router/residency.h"
#include "server/router/served_model.h"

namespace iskra {

// A request that waits for its model.
struct ModelWaiter {
  uint64_t arrival = 0;
  std::optional<absl::StatusOr<ModelLease>> answer;
  std::condition_variable answered;
};

struct ModelSlot {
  using Clock = std::chrono::steady_clock;

  explicit ModelSlot(const ModelInfo& model) : configured(model), info(model) {}

  bool loading() const {
    return info.state == ModelState::kLoading || info.state == ModelState::kDownloading;
  }
  bool idle() const { return !loading() && waiters.empty() && leases.empty(); }

  const ModelInfo configured;  // May be read without the router's lock.
  ModelInfo info;
  std::optional<ModelSources> sources;  // Of the last load.
  ResidentEngine* engine = nullptr;     // From admission until it is evicted, sleeps or is unloaded.
  std::list<ModelWaiter*> waiters;
  std::list<ServedModel> leases;
  Clock::time_point last_use;

  bool load_requested = false;  // The load goes on although no request waits for it.
  std::atomic<bool> stop_loading = false;

  // Unloading puts a fresh slot in this one's place. This one then only serves the requests that it already
  // has.
  bool retired = false;
  std::optional<Clock::time_point> revoke_at;
};

}  // namespace iskra
