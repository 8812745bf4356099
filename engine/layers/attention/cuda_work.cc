#include "engine/layers/attention/cuda_work.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/attention/attention.h"

namespace iskra {
namespace {

std::vector<cuda::QueryTile> Tiles(const SequenceRows& sequence, int group, int tile_queries) {
  std::vector<cuda::QueryTile> tiles;
  const int queries = sequence.rows * group;
  for (int first = 0; first < queries; first += tile_queries) {
    tiles.push_back({sequence.first_row, sequence.position, first, std::min(tile_queries, queries - first),
                     group, CeilDiv(1U << 31, group)});
  }
  return tiles;
}

}  // namespace

AttentionWorkList::Key::Key(const AttentionShape& shape, const ExecutorOptions& sizes)
    : window(shape.window),
      group(shape.group()),
      prompt_tile(cuda::PromptTileQueries(shape.head_dim)),
      options(&sizes) {}

void AttentionWorkList::Write(const Batch& batch, TableWriter& writer) {
  if (batch.cache_only || batch.phase == Phase::kPrompt) WritePlaces(batch, writer);
  if (batch.cache_only) return;
  if (batch.phase == Phase::kPrompt) return WritePromptWork(batch, writer);
  work_at = writer.Append(std::array<cuda::DecodeList, 1>{});
  writer.Later([this, &batch, &writer] { WriteDecodeWork(batch, writer); });
}

void AttentionWorkList::WritePlaces(const Batch& batch, TableWriter& writer) {
  places_at = static_cast<int>(writer.words.size());
  for (const SequenceRows& sequence : batch.sequences) {
    const std::span<const int32_t> pages = sequence.Pages(key.window > 0);
    for (int position = sequence.position; position < sequence.position + sequence.rows; ++position)
      writer.words.push_back(pages[position / kPageKeys] * kPageKeys + position % kPageKeys);
  }
}

void AttentionWorkList::WritePromptWork(const Batch& batch, TableWriter& writer) {
  std::vector<cuda::PromptWork> work;
  pages_at = static_cast<int>(writer.words.size());
  for (const SequenceRows& sequence : batch.sequences) {
    const int pages = CeilDiv(sequence.position + sequence.rows, kPageKeys);
    const int page_table = writer.Append(sequence.Pages(key.window > 0).first(pages)) - pages_at;
    for (const cuda::QueryTile& tile : Tiles(sequence, key.group, key.prompt_tile))
      work.push_back({tile, page_table});
  }
  std::ranges::sort(work, std::greater{}, [](const cuda::PromptWork& item) { return item.tile.Position(0); });
  work_count = static_cast<int>(work.size());
  work_at = writer.Append(work);
}

void AttentionWorkList::WriteDecodeWork(const Batch& batch, TableWriter& writer) const {
  const AttentionShape shape{.window = key.window};
  std::vector<cuda::DecodeWork> work;
  int partials = 0;
  int counters = 0;
  for (const SequenceRows& sequence : batch.sequences) {
    const int horizon = sequence.causal ? 0 : sequence.position + sequence.rows - 1;
    for (const cuda::QueryTile& tile : Tiles(sequence, key.group, cuda::kDecodeTileQueries)) {
      const int first = shape.FirstVisible(tile.Position(0)) / cuda::kSplitKeys;
      const int splits = std::max(tile.Position(tile.queries - 1), horizon) / cuda::kSplitKeys + 1 - first;
      for (int split = first; split < first + splits; ++split) {
        work.push_back({tile, {}, split, first, splits, partials, counters, horizon});
        const auto pages = sequence.Pages(key.window > 0).subspan(size_t{cuda::kSplitPages} * split);
        std::copy_n(pages.begin(), std::min<size_t>(cuda::kSplitPages, pages.size()), work.back().pages);
      }
      partials += splits * tile.queries;
      ++counters;
    }
  }
  // Blocks take the work round robin, so they end together if the full splits come first.
  std::ranges::stable_partition(
      work, [](const cuda::DecodeWork& item) { return item.split + 1 < item.first_split + item.splits; });
  const cuda::DecodeList list{static_cast<int32_t>(work.size()), writer.Append(work) - work_at};
  writer.Overwrite(work_at, std::array{list});
}

// A tile may reach one split past its first row's last, and a window starts inside a split.
int64_t AttentionWorkList::MostRowSplits() const {
  const BatchLimits& limits = key.options->limits;
  int64_t visible = int64_t{key.options->context_pages} * kPageKeys;
  if (key.window > 0) visible = std::min(visible, int64_t{key.window} + cuda::kSplitKeys);
  return std::min(limits.attended, limits.generated_rows * visible) / cuda::kSplitKeys +
         2 * limits.generated_rows;
}

int AttentionWorkList::RowTiles() const { return CeilDiv(key.group, cuda::kDecodeTileQueries); }

int64_t AttentionWorkList::MostWords() const {
  const BatchLimits& limits = key.options->limits;
  const int64_t sequences = limits.generated_rows;
  const int64_t prompt_tiles = int64_t{limits.prompt_rows} * key.group / key.prompt_tile + sequences;
  return std::max(
      limits.prompt_rows + sequences * key.options->context_pages + prompt_tiles * kWordsOf<cuda::PromptWork>,
      kWordsOf<cuda::DecodeList> + MostRowSplits() * RowTiles() * kWordsOf<cuda::DecodeWork>);
}

}  // namespace iskra
