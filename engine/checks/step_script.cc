#include "engine/checks/step_script.h"

#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/status_macros.h"
#include "engine/checks/random_model.h"

namespace iskra {
namespace {

constexpr int kSequences = 3;
constexpr int kSequencePages = 12;
constexpr int kPages = kSequences * kSequencePages;
constexpr int kPrefixPages = 10;  // They come after the sequences' own.
constexpr int kTentativeRows = 7;

enum class Start : uint8_t { kInPlace, kMoved, kRestored, kAnew, kForked };

// One sequence's part of a step, in the terms of StateUse.
struct Part {
  int rows = 0;
  int kept = 0;
  int tentative = 0;
  std::optional<int> snapshot_rows;
  Start start = Start::kInPlace;
};

struct ScriptStep {
  Phase phase;
  std::array<Part, kSequences> parts;
};

std::vector<ScriptStep> Steps(bool recurrent) {
  using enum Phase;
  using enum Start;
  std::vector<ScriptStep> steps;
  const auto add = [&](Phase phase, Part a, Part b, Part c) { steps.push_back({phase, {a, b, c}}); };
  add(kPrompt, {1}, {}, {});
  add(kGenerated, {1}, {}, {});
  add(kPrompt, {7}, {190}, {333});
  add(kGenerated, {1}, {1}, {1});
  add(kPrompt, {50}, {59}, {170});
  add(kGenerated, {}, {8}, {});
  add(kGenerated, {2}, {1}, {10});
  add(kGenerated, {9}, {19}, {1});
  add(kGenerated, {40}, {1}, {29});
  if (!recurrent) {
    add(kPrompt, {58, 0, 0, {}, kAnew}, {}, {});
    add(kPrompt, {8}, {6, 0, 0, {}, kForked}, {70, 0, 0, {}, kForked});
    return steps;
  }

  add(kPrompt, {17, 0, 0, 17}, {70, 0, 0, 64, kAnew}, {40, 0, 0, 1, kAnew});
  add(kGenerated, {8, 0, kTentativeRows}, {4, 0, 3}, {1});
  for (int kept = 0; kept <= kTentativeRows; ++kept) {
    add(kGenerated, {8, kept, kTentativeRows}, {4 + kept % 2, kept % 4, 3}, {1 + kept % 2, 0, kept % 2});
  }
  add(kGenerated, {1, 2}, {}, {3, 1, 2, {}, kMoved});
  add(kPrompt, {9, 0, 0, {}, kRestored}, {5, 2, 0, 3}, {1, 2, 0, -1});
  add(kGenerated, {6, 0, 3, 2}, {4, 0, 3, {}, kRestored}, {5, 0, 4, {}, kRestored});
  add(kGenerated, {2, 3, 0, {}, kMoved}, {2, 2, 1, 0}, {3, 4, 2, -3});
  add(kGenerated, {1, 0, 0, {}, kRestored}, {1, 0, 0, {}, kRestored}, {2, 0, 0, {}, kRestored});
  return steps;
}

// A sequence has two states that it moves between, and one for its snapshot.
class ScriptedSequence {
 public:
  ScriptedSequence(int index, const ExecutorOptions& sizes, int repeated_pages)
      : index_(index), sizes_(sizes), first_page_(repeated_pages), pages_(repeated_pages + kSequencePages) {
    for (int page = 0; page < repeated_pages; ++page)
      pages_[page] =
          kPages + static_cast<int>(MixKey(index, page) % (page * kPrefixPages / repeated_pages + 1));
    window_pages_ = pages_;
  }

  const std::vector<int32_t>& tokens() const { return tokens_; }

  // A fork takes the first page of sequence 0, which is `parent`.
  SequenceRows Take(const Part& part, int first_row, int seed, const ScriptedSequence& parent) {
    StateUse use{.from = state(), .kept = part.kept, .tentative = part.tentative};
    tokens_.resize(tokens_.size() - tentative_ + part.kept);
    if (part.start == Start::kMoved) moved_ = !moved_;
    if (part.start == Start::kAnew) tokens_.clear();
    const bool forked = part.start == Start::kForked;
    if (forked) tokens_.assign(parent.tokens_.begin(), parent.tokens_.begin() + kPageTokens);
    if (part.start == Start::kRestored) {
      tokens_.resize(snapshot_position_);
      use.from = snapshot();
    }
    if (tokens_.empty()) use.from = -1;
    use.to = state();
    const int position = static_cast<int>(tokens_.size());
    if (part.snapshot_rows) {
      use.snapshot = snapshot();
      use.snapshot_rows = *part.snapshot_rows;
      snapshot_position_ = position + use.snapshot_rows;
    }
    tentative_ = part.tentative;
    for (const int32_t token : RandomTokens(part.rows, sizes_.vocab, seed)) tokens_.push_back(token);

    for (int page = 0; page < kSequencePages; ++page) {
      const int own = forked && page == 0 ? 0 : index_ * kSequencePages + page;
      const bool passed = (page + 1) * kPageTokens <= position + 1 - sizes_.window;
      pages_[first_page_ + page] = own * 7 % kPages;
      window_pages_[first_page_ + page] = passed ? -1 : own * 5 % kPages;
    }
    return {first_row, part.rows, first_page_ * kPageTokens + position, pages_, window_pages_, use};
  }

 private:
  int state() const { return index_ + (moved_ ? kSequences : 0); }
  int snapshot() const { return index_ + 2 * kSequences; }

  int index_;
  const ExecutorOptions& sizes_;
  int first_page_;
  std::vector<int32_t> tokens_;
  int tentative_ = 0;
  int snapshot_position_ = 0;
  bool moved_ = false;
  std::vector<int32_t> pages_;
  std::vector<int32_t> window_pages_;
};

absl::Status FillPrefixPages(Executor& executor, int vocab) {
  constexpr int kRows = kPrefixPages * kPageTokens;
  std::array<int32_t, kPrefixPages> pages{};
  std::iota(pages.begin(), pages.end(), kPages);
  RETURN_IF_ERROR(
      executor.Forward({Phase::kPrompt, RandomTokens(kRows, vocab, 0), {{0, kRows, 0, pages, pages}}, {0}}));
  return executor.ReadLogits(0).status();
}

}  // namespace

double RelativeError(std::span<const float> expected, std::span<const float> actual) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return error == 0 ? 0 : std::isnan(error / size) ? INFINITY : std::sqrt(error / size);
}

absl::StatusOr<std::vector<ScriptRow>> RunScript(const Model& model, const ScriptOptions& options) {
  constexpr int kOutputs = 80;
  const bool recurrent = model.device().PlanExecutor(model.spec(), {}).cache_bytes.state > 0;
  const int repeated = options.repeated_pages;
  const ExecutorOptions sizes{
      .vocab = model.spec().vocab,
      .window = model.spec().window(),
      .pages = kPages + kPrefixPages,
      .limits = {640, kOutputs, int64_t{kOutputs} * (repeated + kSequencePages) * kPageTokens},
      .window_pages = kPages + kPrefixPages,
      .states = recurrent ? 3 * kSequences : 0,
      .context_pages = repeated + kSequencePages,
      .tentative_rows = kTentativeRows,
      .cache_types = options.cache_types};
  ASSIGN_OR_RETURN(const auto executor, model.NewExecutor(sizes));
  if (repeated > 0) RETURN_IF_ERROR(FillPrefixPages(*executor, sizes.vocab));
  std::array<ScriptedSequence, kSequences> sequences{
      {{0, sizes, repeated}, {1, sizes, repeated}, {2, sizes, repeated}}};
  std::vector<ScriptRow> results;
  for (int number = 0; const ScriptStep& step : Steps(recurrent)) {
    Batch batch{.phase = step.phase};
    const size_t first = results.size();
    // The outputs run backwards, and so differ from the rows.
    for (int s = 0; s < kSequences; ++s) {
      const Part& part = step.parts[s];
      if (part.rows == 0) continue;
      const SequenceRows rows = sequences[s].Take(part, static_cast<int>(batch.tokens.size()),
                                                  number * kSequences + s, sequences[0]);
      const std::vector<int32_t>& tokens = sequences[s].tokens();
      const auto own = tokens.end() - rows.rows;
      batch.sequences.push_back(rows);
      batch.tokens.insert(batch.tokens.end(), own, tokens.end());
      for (int row = rows.rows - 1; row >= 0; row -= step.phase == Phase::kPrompt ? 7 : 1) {
        batch.outputs.push_back(rows.first_row + row);
        results.push_back({step.phase, number, {tokens.begin(), own + row + 1}});
      }
    }
    if (options.before_step) options.before_step(batch);
    RETURN_IF_ERROR(executor->Forward(batch));
    if (options.after_step) RETURN_IF_ERROR(options.after_step(*executor));
    for (int i = 0; i < std::ssize(batch.outputs); ++i) {
      ASSIGN_OR_RETURN(results[first + i].values,
                       options.hidden ? executor->ReadHidden(i) : executor->ReadLogits(i));
    }
    ++number;
  }
  return results;
}

}  // namespace iskra
