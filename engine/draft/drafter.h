// Guesses the tokens that sequences will generate next. Every guess is verified, so a drafter changes only
// speed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/api/options.h"
#include "engine/device/batch.h"

namespace iskra {

class Device;
class Executor;
class Model;

// A running sequence. Its tokens only grow until its slot is released.
struct DraftContext {
  int slot = 0;  // Below BatchLimits::generated_rows.
  std::span<const int32_t> tokens;
  int prompt_length = 0;
  // What a drafter keeps of a sequence may serve only those of the same scope. Without one it keeps nothing.
  std::optional<std::string_view> cache_scope;
};

// The target has seen all of the context's tokens but the last.
struct DraftJob {
  DraftContext context;
  int wanted = 0;
  // The target's pages, for a cache that lies beside them. They may end before the last token.
  std::span<const int32_t> pages;
  // Adds the row that samples as the target would after these drafts: the same noise, cuts and penalties.
  std::function<void(std::span<const int32_t> drafts, int logits_row, SampleBatch& batch)> add_row;

  std::vector<int32_t> drafts;  // The result. It counts up to the first token that the target does not have.
};

// Belongs to the engine's thread. An error is final.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // The most drafts that it gives a sequence.
  virtual int Longest() const { return kMostDraftTokens; }

  // How the cost of drafting grows with the longest draft.
  virtual int Passes(int tokens) const { return tokens; }

  // Whether Propose is likely to have drafts. The latest token may still be missing: asking for drafts makes
  // the host wait for the device.
  virtual bool Promising(const DraftContext& /*context*/) { return true; }

  // The target's steps have all ended, and been rolled back to what stood. The jobs may be reordered.
  virtual absl::Status Propose(std::span<DraftJob> jobs) = 0;

  // Called after every Forward of the target, for drafters that read its hidden states. A cache that they
  // index by the batch's pages and positions shares the target's prefix reuse and its rolling back.
  virtual absl::Status Follow(const Batch& /*batch*/) { return absl::OkStatus(); }

  // The sequence has ended, or is paused.
  virtual void Release(const DraftContext& context) = 0;
};

// A drafter's file, whose header has been read. Thread-safe.
class DraftSource {
 public:
  virtual ~DraftSource() = default;

  // What Start allocates. The options are the target's.
  virtual MemoryPlan Plan(const Device& device, const EngineOptions& options) const = 0;
  // The executor is the target's, and outlives the drafter.
  virtual absl::StatusOr<std::unique_ptr<Drafter>> Start(const std::shared_ptr<const Model>& target,
                                                         Executor& executor,
                                                         const EngineOptions& options) const = 0;
};

}  // namespace iskra
