// What the kernels of compressed attention read of one batch.
#pragma once

#include "engine/cuda/work_list.h"
#include "engine/device/executor_options.h"

namespace iskra {

// Each row's origin and pages, and the work list of the grouped product.
class CompressedWorkList final : public WorkList {
 public:
  struct Key {
    int window;
    int groups;
    const ExecutorOptions* options;

    bool operator==(const Key&) const = default;
  };

  explicit CompressedWorkList(const Key& shape) : key(shape) {}

  void Write(const Batch& batch, TableWriter& writer) override;
  int64_t MostWords() const override;

  const Key key;
  int origins_at = 0;  // cuda::RowOrigin
  int groups_at = 0;
  int group_count_at = 0;
  int group_count = 0;
  int group_rows = 0;

 private:
  void WriteOrigins(const Batch& batch, TableWriter& writer) const;
};

// Whether any row has more entries than an indexer keeps. If none has, its kernels are not launched.
class IndexerUse final : public WorkList {
 public:
  using Key = int;  // The first position that has.

  explicit IndexerUse(Key position) : key(position) {}

  void Write(const Batch& batch, TableWriter& writer) override;
  int64_t MostWords() const override { return 0; }

  const Key key;
  bool selects = false;
};

}  // namespace iskra
