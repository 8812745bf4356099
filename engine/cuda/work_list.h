// A Batch as the kernels read it: tables of 32-bit words, copied to the GPU in one piece.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <vector>

#include "engine/device/batch.h"

namespace iskra {

// Offsets count words. A CUDA graph has them built in, and serves all batches of generated rows with the same
// numbers of rows and outputs. So a table whose size follows from more than those numbers is appended
// `Later`, and is found through one that is not.
class TableWriter {
 public:
  // Returns the offset at which they start.
  template <typename Items>
  int Append(const Items& items) {
    const size_t at = words.size();
    words.resize(at + std::span(items).size_bytes() / sizeof(int32_t));
    Overwrite(static_cast<int>(at), items);
    return static_cast<int>(at);
  }

  template <typename Items>
  void Overwrite(int at, const Items& items) {
    if (!items.empty()) std::memcpy(&words[at], items.data(), std::span(items).size_bytes());
  }

  void Later(std::function<void()> append) { later_.push_back(std::move(append)); }
  void Finish() {
    for (const auto& append : later_) append();
  }

  std::vector<int32_t> words;
  int variant = 0;  // Bits for whatever else changes a step's launches. Each value has a graph of its own.

 private:
  std::vector<std::function<void()>> later_;
};

template <typename Item>
inline constexpr int64_t kWordsOf = sizeof(Item) / sizeof(int32_t);

// Tables that layers of one shape share. It holds their offsets for the latest batch.
class WorkList {
 public:
  virtual ~WorkList() = default;

  virtual void Write(const Batch& batch, TableWriter& writer) = 0;
  // For any batch within the executor's limits.
  virtual int64_t MostWords() const = 0;
};

}  // namespace iskra
