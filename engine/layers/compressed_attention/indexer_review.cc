#include "engine/layers/compressed_attention/indexer_review.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "kernels/cpu/indexer.h"

namespace iskra {
namespace {

template <typename Word>
absl::StatusOr<std::vector<Word>> ReadWords(ModelExecutor& executor, std::string_view scratch) {
  ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, executor.ReadScratch(scratch));
  std::vector<Word> words(bytes.size() / sizeof(Word));
  std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(words.data()));
  return words;
}

// A key is a score's bits, changed so that they sort as unsigned numbers.
float ScoreOfKey(uint32_t key) { return std::bit_cast<float>(key >> 31 != 0 ? key ^ 1U << 31 : ~key); }

}  // namespace

ScriptOptions IndexerReview::Recording(ScriptOptions options) {
  if (tolerance_ == 0) return options;
  options.after_step = [this](ModelExecutor& executor) -> absl::Status {
    Step& step = steps_.emplace_back();
    ASSIGN_OR_RETURN(step.keys, ReadWords<uint32_t>(executor, kIndexScoresScratch));
    ASSIGN_OR_RETURN(step.places, ReadWords<int32_t>(executor, kChosenEntriesScratch));
    return absl::OkStatus();
  };
  return options;
}

ModelSpec IndexerReview::Attach(ModelSpec spec) {
  auto& attention = std::get<CompressedAttentionSpec>(spec.blocks.front().sublayer);
  shape_ = attention.shape;
  attention.review_choice = [this](int row, std::span<const float> scores, std::vector<int>& chosen) {
    if (!steps_[step_].places.empty()) Review(row, scores, chosen);  // A CPU device leaves none.
  };
  return spec;
}

ScriptOptions IndexerReview::Following(ScriptOptions options) {
  options.before_step = [this](const Batch& batch) { batch_ = &batch, ++step_; };
  return options;
}

std::string IndexerReview::summary() const {
  return exact_rows_ == 0 ? "" : absl::StrFormat(", %.1e in the scores of %d rows", worst_, exact_rows_);
}

void IndexerReview::Fail(int row, std::string_view what) {
  if (failure_.empty()) failure_ = absl::StrFormat("; row %d of step %d %s", row, step_, what);
}

void IndexerReview::Review(int row, std::span<const float> scores, std::vector<int>& chosen) {
  const Step& step = steps_[step_];
  const SequenceRows& sequence = *std::ranges::find_if(
      batch_->sequences, [&](const SequenceRows& rows) { return row < rows.first_row + rows.rows; });
  const auto place_of = [&](int entry) {
    const int token = shape_.entries().LastToken(entry);
    return (sequence.pages[token / kPageKeys] * kPageKeys + token % kPageKeys) / shape_.ratio;
  };
  const auto places =
      std::span(step.places).subspan(size_t{1} * row * shape_.index_top_k, shape_.index_top_k);

  // Where the device's scores are still there, its choice must be their top-k exactly.
  if (const int first = static_cast<int>(batch_->tokens.size() - 1) / kScoredRows * kScoredRows;
      row >= first) {
    std::vector<float> own(scores.size());
    std::ranges::transform(
        std::span(step.keys).subspan(step.keys.size() / kScoredRows * (row - first), own.size()), own.begin(),
        ScoreOfKey);
    ++exact_rows_;
    worst_ = std::max(worst_, RelativeError(scores, own));
    if (worst_ > tolerance_) Fail(row, "has wrong scores");
    chosen = cpu::TopEntries(own, shape_.index_top_k);
    if (!std::ranges::equal(chosen, places, {}, place_of)) Fail(row, "did not choose its best entries");
    return;
  }

  // Elsewhere each entry must be within rounding of the twin's last. A page that is listed twice has equal
  // scores.
  const double rms = std::sqrt(std::inner_product(scores.begin(), scores.end(), scores.begin(), 0.0) /
                               static_cast<double>(scores.size()));
  const double least =
      scores[std::ranges::min(chosen, {}, [&](int entry) { return scores[entry]; })] - 3 * tolerance_ * rms;
  size_t found = 0;
  for (int entry = 0; entry < std::ssize(scores) && found < places.size(); ++entry) {
    if (place_of(entry) == places[found] && scores[entry] >= least) chosen[found++] = entry;
  }
  if (found < places.size()) Fail(row, "chose an entry that is not among its best");
}

}  // namespace iskra
