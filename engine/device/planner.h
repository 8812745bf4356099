// Lays out an executor's memory by what its layers ask for, and notes where they pass the device's limits.
// The layers are made twice: first to be measured, when every pointer is null, and again after Place.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "engine/device/executor_options.h"
#include "kernels/rope_pair.h"
#include "loader/model/spec.h"

namespace iskra {

class Planner {
 public:
  // Both must outlive it.
  Planner(const ModelSpec& model, const ExecutorOptions& sizes);

  // `count` values for each page or state of that kind. Layers that give the same number as `shared` get the
  // same.
  template <typename T>
  T* Cache(CacheKind kind, int64_t count, std::optional<int> shared = {}) {
    return reinterpret_cast<T*>(TakeCache(kind, count * int64_t{sizeof(T)}, shared));
  }

  // All who give the same name share it, and it is as large as the most that one of them asks for.
  template <typename T>
  T* Scratch(std::string_view name, int64_t count) {
    return reinterpret_cast<T*>(TakeScratch(name, count * int64_t{sizeof(T)}));
  }

  // `what` completes "... is 5". The first limit that is passed becomes the status.
  void Limit(std::string_view what, int value, int most, int multiple = 1);

  // The entries of the cos/sin table that a step makes for each row, and where one RoPE's start.
  std::vector<RopePair> RopePairs() const;
  int FirstPair(RopeId rope) const;

  ExecutorPlan plan() const;
  // `memory` has the plan's total, and holds zeros.
  void Place(uint8_t* memory);
  std::span<uint8_t> FindScratch(std::string_view name) const;  // Empty if there is none.

  const ModelSpec& spec;
  const ExecutorOptions& options;
  const int rows;  // The most in a batch.

 protected:
  bool placed() const { return memory_ != nullptr; }

 private:
  uint8_t* TakeCache(CacheKind kind, int64_t bytes, std::optional<int> shared);
  uint8_t* TakeScratch(std::string_view name, int64_t bytes);

  struct Piece {
    uint8_t* data = nullptr;
    int64_t bytes = 0;
  };

  uint8_t* memory_ = nullptr;
  int64_t cache_bytes_ = 0;
  CacheBytes unit_bytes_;
  std::map<int, uint8_t*> shared_caches_;
  std::map<std::string, Piece, std::less<>> scratch_;
  absl::Status status_;
};

}  // namespace iskra
