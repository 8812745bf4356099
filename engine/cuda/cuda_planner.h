// What the layers of a CUDA executor take their memory and their work lists from.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/cuda/work_list.h"
#include "engine/device/planner.h"
#include "kernels/cuda/rows.h"

namespace iskra {

// Where each row's token and position, and the batch's outputs, are.
class RowTables final : public WorkList {
 public:
  struct Key {
    int rows, outputs;
    bool operator==(const Key&) const = default;
  };

  explicit RowTables(Key most) : key(most) {}
  void Write(const Batch& batch, TableWriter& writer) override;
  int64_t MostWords() const override { return 2 * key.rows + key.outputs; }

  const Key key;
  int tokens_at = 0;
  int positions_at = 0;
  int outputs_at = 0;
};

// What every model has.
struct CudaBuffers {
  cuda::RowBuffer residual;
  cuda::RowBuffer logits;
  cuda::RowBuffer sampled;  // The logits, or what a drafter makes of them.
  uint8_t* normed = nullptr;
  uint8_t* transformed = nullptr;  // A product's input, for weights that are rotated or reordered.
  float* projected = nullptr;      // Any layer's, and at least as large as the residual.
  cuda::SplitNorm split_norm;
  const RopePair* rope = nullptr;
  int rope_pairs = 0;
  float2* cos_sin = nullptr;
  int32_t* slot_tokens = nullptr;  // A drafter has its target's.
  const RowTables* tables = nullptr;

  // A drafter's taps, which its target fills.
  uint8_t* taps = nullptr;
  std::span<const int> tapped_layers;
};

class CudaPlanner : public Planner {
 public:
  using Planner::Planner;

  // Starts a pass over the layers.
  CudaPlanner& TakeBuffers();

  // FP32 rows, padded with zeros to whole tiles. Only rows of one width share a name.
  cuda::RowBuffer Rows(std::string_view name, int64_t count, int columns);
  // For a cuda::Operand.
  uint8_t* Operand(std::string_view name, int64_t count, int columns);
  // Scratch that all sublayers share: for their first product's outputs, and for their last one's input.
  float* Projected(int64_t floats) { return Scratch<float>("projected", floats); }
  uint8_t* Mixed(int64_t count, int columns) { return Operand("mixed", count, columns); }

  // Scratch that starts with these values. Those who give the same name give the same values.
  template <typename T>
  const T* Constant(std::string_view name, const std::vector<T>& values) {
    const std::span bytes = std::as_bytes(std::span(values));
    if (placed()) constants.try_emplace(std::string(name), bytes.begin(), bytes.end());
    return Scratch<T>(name, std::ssize(values));
  }

  // The work list with this key, which is made if no other layer has asked for it.
  template <typename List>
  const List& Share(const List::Key& key) {
    for (const std::unique_ptr<WorkList>& list : work_lists) {
      const auto* same = dynamic_cast<const List*>(list.get());
      if (same != nullptr && same->key == key) return *same;
    }
    return static_cast<const List&>(*work_lists.emplace_back(std::make_unique<List>(key)));
  }

  CudaBuffers buffers;
  std::vector<std::unique_ptr<WorkList>> work_lists;
  std::map<std::string, std::vector<std::byte>> constants;
};

}  // namespace iskra
