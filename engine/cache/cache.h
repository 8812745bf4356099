// Who holds which pages, window pages and recurrent states, and which prefixes they can serve again.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/page_names.h"
#include "engine/cache/reuse_pool.h"
#include "engine/device/executor_options.h"

namespace iskra {

// One sequence's share. Only the cache changes it.
struct CacheTable {
  int position = 0;  // Of the next row.

  std::vector<int32_t> pages;
  CacheScope scope;
  std::vector<PageName> names;  // Of the pages that have been indexed.

  std::vector<int32_t> window_pages;
  int window_begin = 0;  // Those before this one have been given back.

  int32_t state = -1;
  int32_t from = -1;      // What the next step starts from: nothing, a snapshot, or `state`.
  int kept = 0;           // Rows before `position` that `state` has only noted.
  int32_t snapshot = -1;  // Written, but not named yet.
  int snapshot_position = 0;
  int32_t scratch = -1;  // The state of the rows that look ahead.

  int prompt_length = 0;
  std::array<int, 2> checkpoints{};  // Where later prompts are likely to part from this one, in order; or 0.
};

// Full pages, window pages and snapshots of the state are indexed by the names of their pages. A sequence
// resumes at the last page boundary for which the cache has all that the model needs.
class Cache {
 public:
  explicit Cache(const ExecutorOptions& options);

  int pages() const { return pages_.size(); }
  int used_pages() const { return pages_.size() - pages_.available(); }
  int64_t lookups() const { return pages_.lookups() + window_pages_.lookups() + states_.lookups(); }

  // Lets others have what the previous step's sequences no longer need.
  void BeginStep();

  // Where Admit would start such a table. It costs only as much as has changed at the end of the prompt's
  // cached part since the last call, and so may miss a change further back.
  int ResumePosition(NamedPrompt& prompt) const;

  // Whether a table could have pages for `tokens` in all, and leave `spare` ones. A no is as quick as
  // ResumePosition, and a yes is certain.
  bool HasRoom(NamedPrompt& prompt, int tokens, int spare) const;

  // How many of the `others`, in their order, would have to be released for that. Nothing if all are too few.
  std::optional<int> ReleasesForRoom(NamedPrompt& prompt, int tokens, int spare,
                                     std::span<const CacheTable* const> others);

  // Starts an empty table. Returns false, with no change, if there is no room or it must wait for the next
  // step.
  bool Admit(CacheTable& table, NamedPrompt& prompt, int tokens, int spare);

  // Likewise for a prompt that has not been named yet.
  bool Admit(CacheTable& table, std::span<const int32_t> prompt, int reusable, int tokens, int spare,
             const CacheScope& scope = CacheScope::Shared(""));

  // Makes room for up to `rows` rows in this step, and returns for how many.
  int Reserve(CacheTable& table, int rows);

  // Uses reserved rows. The last `tentative` of them need a RollBack before the next step.
  SequenceRows Advance(CacheTable& table, int rows, int tentative = 0);

  // Withdraws that many of the latest tentative rows, which may be none.
  static void RollBack(CacheTable& table, int rows);

  // The row that comes `ahead` rows after the table's, if there is room. It leaves the table where it is.
  // Such rows take a step each, from 0 on, with no BeginStep between them.
  std::optional<SequenceRows> LookAhead(CacheTable& table, int ahead);

  // Indexes what the table's rows have produced, as far as `tokens` are known.
  void Commit(CacheTable& table, std::span<const int32_t> tokens);

  // Empties the table.
  void Release(CacheTable& table);

  // Takes all that a prompt has left behind out of the index.
  void Discard(const NamedPrompt& prompt);

 private:
  int FirstWindowPage(int position) const;
  int LastResumable(std::span<const PageName> names, int least) const;
  bool InUse(const PageName& name) const;
  void Look(NamedPrompt& prompt) const;
  bool Fits(std::span<const PageName> hits, int64_t in_use, int tokens, int spare) const;
  void DropPages(const CacheTable& table);
  void PlanSnapshot(CacheTable& table, int end, StateUse& use);
  void CommitSnapshot(CacheTable& table);
  void KeepWindow(const CacheTable& table, int position);
  bool KeepCheckpoint(const CacheTable& table, int position);

  const int window_;  // 0 if no layer has one.
  ReusePool<PageName> pages_;
  ReusePool<PageName> window_pages_;
  ReusePool<PageName> states_;

  // Held until the next step begins.
  std::vector<int32_t> passed_pages_;
  std::vector<int32_t> borrowed_states_;
  std::vector<int32_t> written_snapshots_;
};

// How many sequences may run at once, so that states are left for snapshots.
int SequencesFor(int states);

// The most window pages that a sequence holds between steps, or in one of up to a page of rows.
int WindowSpan(int window);

}  // namespace iskra
