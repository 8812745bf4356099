#include "engine/layers/compressed_attention/cuda_work.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/compressed_attention/compressed_attention.h"

namespace iskra {

void CompressedWorkList::Write(const Batch& batch, TableWriter& writer) {
  constexpr int kGemmGroupRows = 128;  // Each kind of instruction has a tile of this many.
  const cuda::GroupedRows grouped{key.groups, static_cast<int>(batch.tokens.size())};
  group_rows =
      std::min(batch.phase == Phase::kPrompt ? kGemmGroupRows : cuda::kMatvecGroupRows, grouped.tokens);
  std::vector<cuda::ExpertGroup> work;
  for (int group = 0; group < grouped.groups; ++group) {
    for (int token = 0; token < grouped.tokens; token += group_rows)
      work.push_back({group, grouped.Row(group, token), std::min(group_rows, grouped.tokens - token)});
  }
  group_count = static_cast<int>(work.size());
  group_count_at = writer.Append(std::array{group_count});
  groups_at = writer.Append(work);
  origins_at = writer.Append(std::vector<cuda::RowOrigin>(grouped.tokens));
  writer.Later([this, &batch, &writer] { WriteOrigins(batch, writer); });
}

// Of the window's pages, only those that the rows can see are listed.
void CompressedWorkList::WriteOrigins(const Batch& batch, TableWriter& writer) const {
  std::vector<cuda::RowOrigin> origins;
  for (const SequenceRows& sequence : batch.sequences) {
    const int end = CeilDiv(sequence.position + sequence.rows, kPageKeys);
    const int begin = AttentionShape{.window = key.window}.FirstVisible(sequence.position) / kPageKeys;
    const int pages_at = writer.Append(sequence.pages.first(end));
    const int window_pages_at = writer.Append(sequence.window_pages.subspan(begin, end - begin)) - begin;
    for (int i = 0; i < sequence.rows; ++i)
      origins.push_back({sequence.position + i, sequence.position, pages_at, window_pages_at});
  }
  writer.Overwrite(origins_at, origins);
}

int64_t CompressedWorkList::MostWords() const {
  const int64_t sequences = key.options->limits.generated_rows;
  const int64_t rows = std::max<int64_t>(key.options->limits.prompt_rows, sequences);
  const int64_t groups = key.groups * CeilDiv(rows, cuda::kMatvecGroupRows);
  const int64_t window_pages = sequences * (key.window / kPageKeys + 3) + rows / kPageKeys;
  return 1 + groups * kWordsOf<cuda::ExpertGroup> + rows * kWordsOf<cuda::RowOrigin> +
         sequences * key.options->context_pages + window_pages;
}

void IndexerUse::Write(const Batch& batch, TableWriter& writer) {
  selects = std::ranges::any_of(
      batch.sequences, [&](const SequenceRows& sequence) { return sequence.position + sequence.rows > key; });
  writer.variant = 2 * writer.variant + (selects ? 1 : 0);
}

}  // namespace iskra
