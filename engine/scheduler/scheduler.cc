#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

namespace iskra {
namespace {

// Around this depth a prompt token's attention costs as much as its matrix products (8B shapes, H100).
constexpr int kEvenCostDepth = 16384;
// How long those that keep a claimant out may go on: a few seconds, in which short replies end by themselves.
constexpr int kGraceSteps = 128;
// They get a step for every few tokens of their prompts, if that is more, since a pause may lose those.
constexpr int kPromptTokensPerGraceStep = 4;
// The least time between two of a waiting sequence's searches for others to pause.
constexpr int kTrialSteps = 16;

int Slots(const ExecutorOptions& options, int max_sequences) {
  const int slots = std::clamp(max_sequences, 1, options.limits.generated_rows);
  return options.states > 0 ? std::min(slots, SequencesFor(options.states)) : slots;
}

}  // namespace

Scheduler::Scheduler(const ExecutorOptions& options, int max_sequences, Drafter* drafter)
    : limits_(options.limits),
      drafter_(drafter),
      cache_(options),
      free_slots_(Slots(options, max_sequences)) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

Step Scheduler::Plan() {
  cache_.BeginStep();
  Step step;
  if (last_phase_ == Phase::kPrompt) PlanGenerated(step);
  if (step.empty()) PlanPrompts(step);
  if (step.empty()) PlanGenerated(step);
  if (!step.empty()) {
    last_phase_ = step.batch.phase;
    ++steps_;
  }
  return step;
}

void Scheduler::PlanPrompts(Step& step) {
  step.batch.phase = Phase::kPrompt;
  MakeRoom();
  refused_ = {};
  Sequence* first = FirstPrompt();
  if (first == nullptr) return;
  PromptRoom room{limits_.prompt_rows, limits_.generated_rows};
  PlanShortPrompts(*first, room, step);
  // A sequence is admitted only after all before it are planned, so it finds whatever prefix it shares with
  // them.
  for (size_t i = 0; room.open() && (i < running().size() || AdmitNext()); ++i) {
    const std::shared_ptr<Sequence>& sequence = running()[i];
    if (sequence->generating()) continue;
    if (sequence->last_step == steps_ || !AddPromptRows(sequence, room, step)) break;
  }
}

// They take at most half of the room, so `first` at most twice as long. Passing it with more than half of
// what it has left would cost it more time than it saves the other.
void Scheduler::PlanShortPrompts(Sequence& first, PromptRoom& room, Step& step) {
  PromptRoom share{room.budget / 2, room.outputs / 2};
  room = {room.budget - share.budget, room.outputs - share.outputs};
  cache_.Reserve(first.table, std::min(first.prompt_left(), room.budget));

  std::multimap<std::pair<int, int>, std::shared_ptr<Sequence>> short_ones;  // By rank, then by length.
  const auto consider = [&](const std::shared_ptr<Sequence>& sequence) {
    if (sequence == nullptr || (sequence->slot < 0 && free_slots_.empty())) return;
    const int done =
        sequence->slot < 0 ? cache_.ResumePosition(sequence->prompt->named) : sequence->computed();
    const int left = sequence->prompt_length() - done;
    if (left > 0 && left <= first.prompt_left() / 2)
      short_ones.emplace(std::pair(sequence->priority.rank, left), sequence);
  };
  std::ranges::for_each(running(), consider);
  std::ranges::for_each(std::views::values(queue_.line()), consider);
  while (share.open() && !short_ones.empty()) {
    const std::shared_ptr<Sequence> sequence = std::move(short_ones.extract(short_ones.begin()).mapped());
    const bool waits = sequence->slot < 0;
    if (waits && (AwaitsPrefix(*sequence) || Admit(sequence) != Admission::kAdmitted)) continue;
    AddPromptRows(sequence, share, step);
    if (waits) consider(queue_.NextOf(*sequence));
  }
  room = {room.budget + std::max(share.budget, 0), room.outputs + share.outputs};
}

// The prompt whose turn it is, or null.
Sequence* Scheduler::FirstPrompt() {
  const auto first = std::ranges::find(running(), false, &Sequence::generating);
  if (first != running().end()) return first->get();
  return AdmitNext() ? running().back().get() : nullptr;
}

// Whether a running prompt is about to compute a page that a waiting sequence could reuse.
bool Scheduler::AwaitsPrefix(const Sequence& sequence) const {
  NamedPrompt& prompt = sequence.prompt->named;
  const int cached = cache_.ResumePosition(prompt);
  return std::ranges::any_of(running(), [&](const std::shared_ptr<Sequence>& other) {
    const std::vector<PageName>& names = other->prompt->named.names;
    const int page = std::max(cached, other->computed()) / kPageTokens;
    return page < prompt.reusable_pages && page < std::ssize(names) && names[page] == prompt.names[page];
  });
}

// Returns false if the cache has room for none.
bool Scheduler::AddPromptRows(const std::shared_ptr<Sequence>& sequence, PromptRoom& room, Step& step) {
  const bool others_wait = std::ranges::any_of(running(), &Sequence::generating);
  const int cost = others_wait ? 1 + (sequence->computed() + kEvenCostDepth / 2) / kEvenCostDepth : 1;
  int rows = std::min(sequence->prompt_left(), CeilDiv(room.budget, cost));
  if (sequence->request->score_prompt) rows = std::min(rows, room.outputs);
  rows = cache_.Reserve(sequence->table, rows);
  if (rows == 0) return false;
  const size_t outputs = step.outputs.size();
  AddRows(sequence, rows, step);
  room.budget -= rows * cost;
  room.outputs -= static_cast<int>(step.outputs.size() - outputs);
  return true;
}

void Scheduler::PlanGenerated(Step& step) {
  step.batch.phase = Phase::kGenerated;
  ReserveOrPause();
  std::vector<std::shared_ptr<Sequence>> ready;
  std::ranges::copy_if(running(), std::back_inserter(ready), [](const std::shared_ptr<Sequence>& sequence) {
    return sequence->generating() && sequence->computed() < sequence->inputs() &&
           !sequence->sampler.sits_out();
  });
  // One choice of each request goes first, and so do those that a full step left out.
  std::ranges::stable_sort(ready, {}, [](const std::shared_ptr<Sequence>& sequence) {
    return std::pair(sequence->priority.rank > 0, sequence->last_step);
  });

  // Everyone has a row; what is left goes to drafts, and to those that replay their tokens after a pause.
  int spare_rows = limits_.generated_rows - static_cast<int>(ready.size());
  int64_t attended = limits_.attended;
  for (const std::shared_ptr<Sequence>& sequence : ready) {
    const int left = sequence->inputs() - sequence->computed();
    const int wanted = std::min(left + static_cast<int>(sequence->drafts.size()), 1 + spare_rows);
    const int64_t affordable = attended / (sequence->computed() + wanted);
    const int rows = cache_.Reserve(sequence->table, static_cast<int>(std::min<int64_t>(wanted, affordable)));
    sequence->drafts.resize(std::max(rows - left, 0));
    if (rows == 0) continue;
    AddRows(sequence, rows, step);
    spare_rows -= rows - 1;
    attended -= int64_t{rows} * sequence->computed();
  }
}

// The last rows are the sequence's drafts.
void Scheduler::AddRows(const std::shared_ptr<Sequence>& sequence, int rows, Step& step) {
  Batch& batch = step.batch;
  const int begin = sequence->computed();
  const int drafts = static_cast<int>(sequence->drafts.size());
  batch.sequences.push_back(cache_.Advance(sequence->table, rows, drafts));
  batch.sequences.back().first_row = static_cast<int>(batch.tokens.size());
  batch.sequences.back().slot = sequence->slot;
  for (int position = begin; position < begin + rows; ++position) {
    const int ahead = position - (sequence->length() - 1);
    if (ahead >= 0 || (sequence->request->score_prompt && position >= sequence->reported)) {
      batch.outputs.push_back(static_cast<int32_t>(batch.tokens.size()));
      step.outputs.push_back(
          {sequence, position, ahead >= 0 && sequence->length() < sequence->max_length, std::max(ahead, 0)});
      sequence->reported = position + 1;
    }
    const bool known = position < std::ssize(sequence->tokens);
    batch.tokens.push_back(known       ? sequence->tokens[position]
                           : ahead > 0 ? sequence->drafts[ahead - 1]
                                       : TokenOfSlot(sequence->slot));
  }
  step.drafts += drafts;
  sequence->last_step = steps_;
  cache_.Commit(sequence->table, sequence->tokens);
}

// Admits the first in line that fits.
bool Scheduler::AdmitNext() {
  while (!free_slots_.empty()) {
    const auto next = queue_.line().upper_bound(refused_);
    if (next == queue_.line().end()) break;
    const Priority priority = next->first;
    const Admission admission = Admit(next->second);
    if (admission == Admission::kAdmitted) return true;
    refused_ = admission == Admission::kNoRoom ? priority : Priority{std::numeric_limits<int>::max()};
  }
  return false;
}

Scheduler::Admission Scheduler::Admit(std::shared_ptr<Sequence> sequence) {
  if (free_slots_.empty() || sequence->sampling || sequence->sampler.sits_out() || Barred(*sequence))
    return Admission::kNoRoom;
  NamedPrompt& prompt = sequence->prompt->named;
  const int spare = SparePages(*sequence);
  if (!cache_.HasRoom(prompt, sequence->length(), spare)) return Admission::kNoRoom;
  if (!cache_.Admit(sequence->table, prompt, sequence->length(), spare)) return Admission::kNextStep;

  sequence->slot = free_slots_.back();
  free_slots_.pop_back();
  if (!sequence->cached_tokens) {
    sequence->cached_tokens = sequence->computed();
    sequence->admitted = Clock::now();
  }
  if (claimant_ == sequence.get()) claimant_ = nullptr;
  queue_.Start(std::move(sequence));
  return Admission::kAdmitted;
}

bool Scheduler::Barred(const Sequence& sequence) const {
  return claimant_ != nullptr && sequence.priority > claimant_->priority;
}

// Leaving a page for each sequence that would outlast it keeps a newcomer from being paused at once.
int Scheduler::SparePages(const Sequence& sequence) const {
  return static_cast<int>(running().size() - queue_.Behind(sequence.priority).size());
}

// A trial walks over the rivals' pages, so a step has at most one. Those further back in line get theirs less
// often, which leaves steps for all.
void Scheduler::MakeRoom() {
  for (const auto [place, next] : std::views::enumerate(std::views::values(queue_.line()))) {
    if (Barred(*next)) return;
    if (next->last_trial && steps_ < *next->last_trial + kTrialSteps + place * place) continue;
    next->last_trial = steps_;
    std::vector<std::shared_ptr<Sequence>> rivals = Rivals(*next);
    if (!rivals.empty()) return Displace(auto(next), std::move(rivals));
    if (claimant_ == next.get()) claimant_ = nullptr;
  }
}

// Those that may be paused for a waiting sequence, the first to go first. There are none while it could not
// use their room at once.
std::vector<std::shared_ptr<Sequence>> Scheduler::Rivals(const Sequence& sequence) const {
  const int rank = sequence.priority.rank;
  // Between requests that both run, one choice more or less is not worth a pause.
  const auto rivals = queue_.Behind(rank == 0 ? sequence.priority : Priority{rank + 1});
  const auto is_own_prompt = [&](const std::shared_ptr<Sequence>& other) {
    return other->request->id == sequence.request->id && !other->generating();
  };
  if (rivals.empty() || sequence.sampling || sequence.sampler.sits_out() ||
      std::ranges::any_of(running(), is_own_prompt) || AwaitsPrefix(sequence)) {
    return {};
  }
  return {rivals.begin(), rivals.end()};
}

// Pauses as few of the rivals as let the sequence start, or none.
void Scheduler::Displace(const std::shared_ptr<Sequence>& sequence,
                         std::vector<std::shared_ptr<Sequence>> rivals) {
  std::vector<const CacheTable*> tables;
  for (const std::shared_ptr<Sequence>& rival : rivals) tables.push_back(&rival->table);
  const std::optional<int> for_pages =
      cache_.ReleasesForRoom(sequence->prompt->named, sequence->length(), SparePages(*sequence), tables);
  // A request's only choice is never paused for its slot alone.
  const int for_slot = free_slots_.empty() && rivals.front()->priority.rank > 0 ? 1 : 0;
  rivals.resize(for_pages ? std::max(*for_pages, for_slot) : 0);
  if (rivals.empty()) {
    if (claimant_ == sequence.get()) claimant_ = nullptr;
    return;
  }
  if (rivals.back()->priority.rank == 0) {
    if (std::exchange(claimant_, sequence.get()) != sequence.get()) claim_step_ = steps_;
    int64_t at_stake = 0;
    for (const std::shared_ptr<Sequence>& rival : rivals) at_stake += rival->prompt_length();
    if (steps_ < claim_step_ + std::max<int64_t>(kGraceSteps, at_stake / kPromptTokensPerGraceStep)) return;
  }
  for (std::shared_ptr<Sequence>& rival : rivals) Pause(std::move(rival));
  Admit(sequence);
}

void Scheduler::ReserveOrPause() {
  for (const std::shared_ptr<Sequence>& sequence : auto(running())) {
    while (sequence->slot >= 0 && sequence->computed() < sequence->inputs() &&
           cache_.Reserve(sequence->table, 1) == 0) {
      Pause(queue_.LastRunning());
    }
  }
}

void Scheduler::Pause(std::shared_ptr<Sequence> sequence) {
  Stop(*sequence);
  sequence->last_trial = steps_;
  queue_.Pause(std::move(sequence));
  ++pauses_;
}

void Scheduler::Stop(Sequence& sequence) {
  if (drafter_ != nullptr) drafter_->Release(sequence.draft_context());
  cache_.Release(sequence.table);
  free_slots_.push_back(std::exchange(sequence.slot, -1));
  sequence.drafts.clear();
}

void Scheduler::Verify(Sequence& sequence, int accepted) {
  const int drafted = static_cast<int>(std::exchange(sequence.drafts, {}).size());
  Cache::RollBack(sequence.table, drafted - accepted);
  sequence.drafted_tokens += drafted;
  sequence.accepted_tokens += accepted;
}

void Scheduler::Append(Sequence& sequence, int32_t token) {
  sequence.tokens.push_back(token);
  sequence.sampling = false;
  sequence.sampler.Accept(sequence.tokens);
  cache_.Commit(sequence.table, sequence.tokens);
}

void Scheduler::Remove(Sequence& sequence) {
  if (sequence.slot >= 0) Stop(sequence);
  if (claimant_ == &sequence) claimant_ = nullptr;
  if (--sequence.prompt->open_choices == 0 && !sequence.request->cache_prompt)
    cache_.Discard(sequence.prompt->named);
  queue_.Remove(sequence);
}

void Scheduler::Describe(EngineStats& stats) const {
  stats.steps = steps_;
  stats.pauses = pauses_;
  stats.running = static_cast<int>(running().size());
  stats.waiting = queue_.waiting();
  stats.cache_pages = cache_.pages();
  stats.used_cache_pages = cache_.used_pages();
}

}  // namespace iskra
