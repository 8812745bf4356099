#include "engine/cache/cache.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "kernels/attention_shape.h"

namespace iskra {
namespace {

// The next turn may spell the end of a text differently: templates drop the opening of the reasoning from the
// generation prompt, and trim replies.
constexpr int kUnsettledTokens = 32;
// An edit resumes from a checkpoint at most this far back, while there is room to keep them.
constexpr int kCheckpointInterval = 2048;

int PagesFor(int tokens) { return CeilDiv(tokens, kPageTokens); }
int RoundDown(int position, int step) { return position / step * step; }
int CheckpointBefore(int end) { return RoundDown(std::max(end - kUnsettledTokens, 0), kPageTokens); }

// The first of the table's checkpoints after `begin`, or the largest int.
int NextCheckpoint(const CacheTable& table, int begin) {
  const auto* next = std::ranges::upper_bound(table.checkpoints, begin);
  return next == table.checkpoints.end() ? std::numeric_limits<int>::max() : *next;
}

std::span<const int32_t> HeldWindow(const CacheTable& table) {
  return std::span(table.window_pages).subspan(table.window_begin);
}

// How many leading names pass a test, found by walking from an earlier count.
int Recount(int count, std::span<const PageName> names, auto passes) {
  count = std::min<int>(count, names.size());
  while (count > 0 && !passes(names[count - 1])) --count;
  while (count < std::ssize(names) && passes(names[count])) ++count;
  return count;
}

}  // namespace

int SequencesFor(int states) { return states - CeilDiv(states, 4); }

int WindowSpan(int window) { return PagesFor(window) + 3; }

Cache::Cache(const ExecutorOptions& options)
    : window_(options.window_pages > 0 ? options.window : 0),
      pages_(options.pages),
      window_pages_(options.window_pages),
      states_(options.states) {}

// The first page that a row at `position` sees.
int Cache::FirstWindowPage(int position) const {
  return window_ > 0 ? AttentionShape{.window = window_}.FirstVisible(position) / kPageTokens
                     : position / kPageTokens;
}

// The most of these pages, if more than `least`, after which a sequence can resume; or else 0.
int Cache::LastResumable(std::span<const PageName> names, int least) const {
  for (int pages = static_cast<int>(names.size()); pages > std::max(least, 0); --pages) {
    if (states_.size() > 0 && states_.Find(names[pages - 1]) < 0) continue;
    const int first = FirstWindowPage(pages * kPageTokens);
    int present = pages;
    while (present > first && window_pages_.Find(names[present - 1]) >= 0) --present;
    if (present == first) return pages;
    pages = present;  // The windows that end in between have the same gap.
  }
  return 0;
}

void Cache::BeginStep() {
  for (const int32_t page : std::exchange(passed_pages_, {})) window_pages_.Drop(page);
  for (const int32_t state : std::exchange(borrowed_states_, {})) states_.Drop(state);
  for (const int32_t state : std::exchange(written_snapshots_, {})) states_.Drop(state);
}

bool Cache::InUse(const PageName& name) const {
  const int32_t page = pages_.Find(name);
  return page >= 0 && !pages_.idle(page);
}

// A prefix grows at its end and is overwritten from there, and new checkpoints lie in its last two pages.
void Cache::Look(NamedPrompt& prompt) const {
  const std::span<const PageName> names = prompt.reusable_names();
  const NamedPrompt::Found before = prompt.found;
  const int pages =
      Recount(before.pages, names, [&](const PageName& name) { return pages_.Find(name) >= 0; });
  int resumable = LastResumable(names.first(pages), std::min(before.pages, pages) - 2);
  if (resumable == 0) resumable = LastResumable(names.first(std::min(before.resumable, pages)), 0);
  const auto in_use = [&](const PageName& name) { return InUse(name); };
  const bool all_in_use = resumable > 0 && InUse(names[resumable - 1]);
  prompt.found = {pages, resumable,
                  all_in_use ? resumable : Recount(before.in_use, names.first(resumable), in_use)};
}

int Cache::ResumePosition(NamedPrompt& prompt) const {
  Look(prompt);
  return prompt.found.resumable * kPageTokens;
}

// Only the hits that others hold cost no room.
bool Cache::Fits(std::span<const PageName> hits, int64_t in_use, int tokens, int spare) const {
  if (PagesFor(tokens) - in_use + spare > pages_.available()) return false;
  if (window_ == 0) return true;
  const auto window = hits.subspan(FirstWindowPage(static_cast<int>(hits.size()) * kPageTokens));
  const int64_t idle = std::ranges::count_if(
      window, [&](const PageName& name) { return window_pages_.idle(window_pages_.Find(name)); });
  const int64_t fresh =
      std::min(PagesFor(tokens) - std::ssize(hits), WindowSpan(window_) - std::ssize(window));
  return idle + fresh + spare <= window_pages_.available();
}

bool Cache::HasRoom(NamedPrompt& prompt, int tokens, int spare) const {
  const auto hits = [&] { return prompt.reusable_names().first(prompt.found.resumable); };
  Look(prompt);
  if (!Fits(hits(), prompt.found.in_use, tokens, spare)) return false;
  prompt.found = {};
  Look(prompt);
  return Fits(hits(), std::ranges::count_if(hits(), [&](const PageName& name) { return InUse(name); }),
              tokens, spare);
}

// Pages that are dropped and held again leave the pools as they were.
std::optional<int> Cache::ReleasesForRoom(NamedPrompt& prompt, int tokens, int spare,
                                          std::span<const CacheTable* const> others) {
  int dropped = 0;
  bool fits = HasRoom(prompt, tokens, spare);
  while (!fits && dropped < std::ssize(others)) {
    DropPages(*others[dropped++]);
    fits = HasRoom(prompt, tokens, spare);
  }
  for (const CacheTable* table : others.first(dropped)) {
    for (const int32_t page : table->pages) pages_.Hold(page);
    for (const int32_t page : HeldWindow(*table)) window_pages_.Hold(page);
  }
  return fits ? std::optional(dropped) : std::nullopt;
}

bool Cache::Admit(CacheTable& table, NamedPrompt& prompt, int tokens, int spare) {
  if (!HasRoom(prompt, tokens, spare)) return false;
  const auto hits = prompt.reusable_names().first(prompt.found.resumable);
  if (states_.size() > 0) {
    const int32_t from = hits.empty() ? -1 : states_.Find(hits.back());
    if (states_.available() < 2 || std::ranges::contains(written_snapshots_, from)) return false;
    if (from >= 0) states_.Hold(from);
    table.from = from;
    table.state = states_.Take();
  }

  table.position = prompt.found.resumable * kPageTokens;
  table.scope = prompt.scope;
  table.names.assign(hits.begin(), hits.end());
  for (const PageName& name : hits) pages_.Hold(table.pages.emplace_back(pages_.Find(name)));
  while (std::ssize(table.pages) < PagesFor(tokens)) table.pages.push_back(pages_.Take());
  if (window_ > 0) {
    table.window_begin = FirstWindowPage(table.position);
    table.window_pages.resize(table.window_begin);
    for (const PageName& name : hits.subspan(table.window_begin))
      window_pages_.Hold(table.window_pages.emplace_back(window_pages_.Find(name)));
  }

  const int branch = prompt.found.pages * kPageTokens;
  table.prompt_length = prompt.length;
  table.checkpoints = {branch > table.position + kPageTokens ? branch : 0, CheckpointBefore(prompt.length)};
  std::ranges::sort(table.checkpoints);
  KeepCheckpoint(table, table.position);
  return true;
}

bool Cache::Admit(CacheTable& table, std::span<const int32_t> prompt, int reusable, int tokens, int spare,
                  const CacheScope& scope) {
  NamedPrompt named(scope, prompt, reusable);
  return Admit(table, named, tokens, spare);
}

int Cache::Reserve(CacheTable& table, int rows) {
  int end = table.position + rows;
  // A step takes one snapshot of a sequence.
  const int checkpoint = NextCheckpoint(table, table.position);
  if (table.state >= 0 && NextCheckpoint(table, checkpoint) <= end) end = checkpoint;

  const auto grow = [&](auto& pool, std::vector<int32_t>& held) {
    while (std::ssize(held) < PagesFor(end) && pool.available() > 0) held.push_back(pool.Take());
    end = std::min(end, static_cast<int>(held.size()) * kPageTokens);
  };
  grow(pages_, table.pages);
  if (window_ > 0) grow(window_pages_, table.window_pages);
  return end - table.position;
}

SequenceRows Cache::Advance(CacheTable& table, int rows, int tentative) {
  SequenceRows use{
      .rows = rows, .position = table.position, .pages = table.pages, .window_pages = table.window_pages};
  const int firm_end = table.position + rows - tentative;
  if (table.state >= 0) {
    use.state = {.from = table.from, .to = table.state, .kept = table.kept, .tentative = tentative};
    PlanSnapshot(table, firm_end, use.state);
    if (table.from >= 0 && table.from != table.state) borrowed_states_.push_back(table.from);
    table.from = table.state;
  }
  while (window_ > 0 && table.window_begin < FirstWindowPage(CheckpointBefore(firm_end))) {
    passed_pages_.push_back(table.window_pages[table.window_begin++]);
  }
  table.position += rows;
  table.kept = tentative;
  return use;
}

// Nobody knows where a reply will end, so it gets a snapshot at every page.
void Cache::PlanSnapshot(CacheTable& table, int end, StateUse& use) {
  const int begin = table.position - table.kept;
  int position = NextCheckpoint(table, begin);
  if (position > end)
    position = RoundDown(end, begin < table.prompt_length ? kCheckpointInterval : kPageTokens);
  if (position <= begin || position > table.scope.indexed_tokens || table.snapshot >= 0) return;
  const int stale = position - 2 * kPageTokens;
  if (stale > table.prompt_length && stale % kCheckpointInterval != 0 &&
      stale / kPageTokens <= std::ssize(table.names)) {
    states_.Forget(table.names[stale / kPageTokens - 1]);
  }
  if (states_.available() == 0) return;
  use.snapshot = table.snapshot = states_.Take();
  use.snapshot_rows = position - table.position;
  table.snapshot_position = position;
}

void Cache::RollBack(CacheTable& table, int rows) {
  table.position -= rows;
  table.kept -= rows;
}

std::optional<SequenceRows> Cache::LookAhead(CacheTable& table, int ahead) {
  if (Reserve(table, ahead + 1) <= ahead) return std::nullopt;
  if (table.state >= 0 && ahead == 0) {
    if (states_.available() == 0) return std::nullopt;
    table.scratch = borrowed_states_.emplace_back(states_.Take());
  }
  return SequenceRows{.rows = 1,
                      .position = table.position + ahead,
                      .pages = table.pages,
                      .window_pages = table.window_pages,
                      .state = {.from = ahead == 0 ? table.state : table.scratch, .to = table.scratch}};
}

void Cache::Commit(CacheTable& table, std::span<const int32_t> tokens) {
  const int begin = static_cast<int>(table.names.size()) * kPageTokens;
  const int known = std::min({table.position, static_cast<int>(tokens.size()), table.scope.indexed_tokens});
  const int end = RoundDown(known, kPageTokens);
  for (int page = begin / kPageTokens; page < end / kPageTokens; ++page) {
    const PageName& name = table.names.emplace_back(table.scope.NameAfter(table.names, tokens));
    pages_.Name(table.pages[page], name);
    pages_.Keep(name);  // If another page stands in for ours, that one has been used.
    if (window_ > 0) window_pages_.Name(table.window_pages[page], name);
  }
  CommitSnapshot(table);
  for (int position = begin + kPageTokens; position <= end; position += kPageTokens) {
    // Windows are small beside states, so more of them are worth keeping.
    if (position % kCheckpointInterval == 0) KeepWindow(table, position);
    if (std::ranges::count(table.checkpoints, position) > 0) KeepCheckpoint(table, position);
  }
}

void Cache::CommitSnapshot(CacheTable& table) {
  const int pages = table.snapshot_position / kPageTokens;
  if (table.snapshot < 0 || pages > std::ssize(table.names)) return;
  states_.Name(table.snapshot, table.names[pages - 1]);
  written_snapshots_.push_back(std::exchange(table.snapshot, -1));
}

void Cache::KeepWindow(const CacheTable& table, int position) {
  for (int page = FirstWindowPage(position); page < position / kPageTokens; ++page)
    window_pages_.Keep(table.names[page]);
}

// Returns false if there is no state for it.
bool Cache::KeepCheckpoint(const CacheTable& table, int position) {
  const int pages = position / kPageTokens;
  if (pages == 0 || pages > std::ssize(table.names)) return false;
  KeepWindow(table, position);
  return states_.Keep(table.names[pages - 1]);
}

void Cache::DropPages(const CacheTable& table) {
  // Last page first, so that a prefix outlives its continuations.
  for (const int32_t page : table.pages | std::views::reverse) pages_.Drop(page);
  for (const int32_t page : HeldWindow(table)) window_pages_.Drop(page);
}

void Cache::Release(CacheTable& table) {
  DropPages(table);
  if (table.from >= 0 && table.from != table.state) states_.Drop(table.from);
  if (table.snapshot >= 0) states_.Drop(table.snapshot);
  if (table.state >= 0) states_.Drop(table.state);

  if (!KeepCheckpoint(table, CheckpointBefore(table.position)))
    KeepCheckpoint(table, RoundDown(table.position, kPageTokens));
  for (const int position : table.checkpoints) KeepCheckpoint(table, position);
  table = {};
}

void Cache::Discard(const NamedPrompt& prompt) {
  for (const PageName& name : prompt.names) {
    for (ReusePool<PageName>* pool : {&pages_, &window_pages_, &states_}) pool->Discard(name);
  }
}

}  // namespace iskra
