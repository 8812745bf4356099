#include "engine/model/cache_sizes.h"

#include <algorithm>

#include "engine/cache/cache.h"
#include "loader/model/spec.h"

namespace iskra {
namespace {

// A place is a state, or a window's pages. A running sequence has one, and so has each checkpoint.
int64_t LeastPlaces(const EngineOptions& options) {
  return 2 * int64_t{std::min(options.least_sequences, options.max_sequences)} + 4;
}

int64_t MostPlaces(const EngineOptions& options) { return 3 * int64_t{options.max_sequences} + 32; }

// They get two thirds as many bytes as the pages. Qwen3.5 27B then has 70 for its context of 262,144 tokens.
int States(const CacheBytes& bytes, const EngineOptions& options, int pages) {
  if (bytes.state == 0) return 0;
  return static_cast<int>(
      std::clamp(bytes.page * pages * 2 / 3 / bytes.state, LeastPlaces(options), MostPlaces(options)));
}

// They get a quarter as many bytes as the full pages, or else are the whole cache.
int WindowPages(const CacheBytes& bytes, int window, const EngineOptions& options, int pages,
                int prompt_rows) {
  if (bytes.window_page == 0) return 0;
  const int span = WindowSpan(window);
  const int64_t share = bytes.page > 0 ? bytes.page * pages / 4 / bytes.window_page : pages;
  const int64_t held = std::clamp(share, LeastPlaces(options) * span, MostPlaces(options) * span);
  return static_cast<int>(std::min<int64_t>(pages, held + CeilDiv(prompt_rows, kPageTokens)));
}

}  // namespace

ExecutorOptions ExecutorOptionsFor(const Device& device, const ModelSpec& spec,
                                   const EngineOptions& options) {
  // Shared prefixes and replayed rows let a step attend to more than the cache holds.
  constexpr int kAttendedPerCached = 16;
  const int pages =
      static_cast<int>(CeilDiv(std::max<int64_t>(options.cache_tokens, options.context), kPageTokens));
  BatchLimits limits = device.PreferredLimits();
  if (options.chunk_tokens > 0) limits.prompt_rows = std::min(options.chunk_tokens, pages * kPageTokens);
  limits.generated_rows =
      std::clamp(options.max_sequences, limits.generated_rows, std::max(pages, limits.generated_rows));
  limits.attended = int64_t{pages} * kPageTokens * kAttendedPerCached;
  // In FP16, so that an 8-bit cache of as many tokens runs as many sequences.
  const CacheBytes bytes = device.PlanExecutor(spec, {}).cache_bytes;
  const int window = spec.window();
  return {.vocab = spec.vocab,
          .window = window,
          .pages = pages,
          .limits = limits,
          .window_pages = WindowPages(bytes, window, options, pages, limits.prompt_rows),
          .states = States(bytes, options, pages),
          // Drafts may pass the context's end.
          .context_pages = CeilDiv(options.context, kPageTokens) + 1,
          .tentative_rows = options.draft.enabled() ? options.draft.most_tokens : 0,
          .cache_types = options.cache_types};
}

}  // namespace iskra
