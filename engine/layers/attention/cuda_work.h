// The page tables and the work of the attention kernels for one batch.
#pragma once

#include "engine/cuda/work_list.h"
#include "engine/device/executor_options.h"
#include "kernels/attention_shape.h"

namespace iskra {

class AttentionWorkList final : public WorkList {
 public:
  struct Key {
    Key(const AttentionShape& shape, const ExecutorOptions& sizes);
    bool operator==(const Key&) const = default;

    int window;
    int group;
    int prompt_tile;  // Queries.
    const ExecutorOptions* options;
  };

  explicit AttentionWorkList(const Key& shape) : key(shape) {}

  void Write(const Batch& batch, TableWriter& writer) override;
  int64_t MostWords() const override;

  // For generated rows: the most splits of the keys, summed over the rows, and the most tiles of one row.
  int64_t MostRowSplits() const;
  int RowTiles() const;

  const Key key;
  int work_at = 0;  // cuda::PromptWork, or a cuda::DecodeList.

  // For prompts only, and the places also for a batch that only fills the cache:
  int work_count = 0;
  int places_at = 0;
  int pages_at = 0;

 private:
  void WritePlaces(const Batch& batch, TableWriter& writer);
  void WritePromptWork(const Batch& batch, TableWriter& writer);
  void WriteDecodeWork(const Batch& batch, TableWriter& writer) const;
};

}  // namespace iskra
