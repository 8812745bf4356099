// How a device and an engine are set up, and what they need in memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "kernels/cache_type.h"

namespace iskra {

// Tokens in one cache page, and so the grain of prefix reuse.
inline constexpr int kPageTokens = 64;

enum class DeviceKind : uint8_t {
  kAuto,  // CUDA if the machine has an NVIDIA GPU, else the CPU.
  kCuda,
  kCpu,
};

struct DeviceOptions {
  DeviceKind kind = DeviceKind::kAuto;
  bool portable_kernels = false;  // Only the kernels that every supported GPU runs.
  int threads = 0;                // Of the CPU device; 0 is one per core.
  bool overlap =
      true;  // Programmatic dependent launch: whether a kernel may start before the one before it ends.
};

struct DeviceInfo {
  DeviceKind kind = DeviceKind::kCpu;
  std::string name;                // For the log and /props.
  bool shares_host_memory = true;  // The CPU, and GPUs with unified memory.
  int64_t total_bytes = 0;         // Of a GPU.
};

class DraftSource;

inline constexpr int kMostDraftTokens = 15;

struct DraftingOptions {
  std::shared_ptr<const DraftSource> source;  // From OpenDraft, or null.
  bool ngram = false;                         // Looks for drafts in the context first.
  int most_tokens = 7;                        // From 1 to kMostDraftTokens.
  bool adaptive = true;                       // Otherwise every draft is as long as it may be.
  std::optional<float> simulated_acceptance;  // See engine/draft/simulated_drafter.h.

  bool enabled() const { return source != nullptr || ngram || simulated_acceptance.has_value(); }
};

struct EngineOptions {
  int context = 4096;           // The most tokens in one sequence.
  int64_t cache_tokens = 4096;  // Shared by all sequences; at least `context`.
  int max_sequences = 256;      // Running at once; more wait.
  int chunk_tokens = 0;         // The most prompt tokens in one step; 0 is the device's choice.
  CacheTypes cache_types;
  int least_sequences = 4;  // This many have room for their states and windows, however small the cache is.
  DraftingOptions draft;
};

struct MemoryPlan {
  int64_t weights = 0;
  int64_t cache = 0;  // Pages, window pages and states, also the drafter's.
  int64_t workspace = 0;
  int64_t cache_per_token = 0;  // On the model's full pages: without windows, states and drafter.
  int64_t draft_weights = 0;    // Unlike `weights`, not shared between engines.
  int sequences = 0;            // How many can run at once, for a model with states; else 0.

  int64_t total() const { return weights + draft_weights + cache + workspace; }
};

}  // namespace iskra
