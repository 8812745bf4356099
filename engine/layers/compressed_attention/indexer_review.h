// Checks a GPU's indexer in a model of one layer, and hands its choices to the CPU twin. The two then attend
// to the same entries, so that every row of their logits can be compared.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/checks/step_script.h"

namespace iskra {

class IndexerReview {
 public:
  // For the scores, as SelftestCase's. With 0 it records nothing.
  explicit IndexerReview(double tolerance) : tolerance_(tolerance) {}

  // For the device's run, which comes first.
  ScriptOptions Recording(ScriptOptions options);
  // For the twin's, on one thread.
  ModelSpec Attach(ModelSpec spec);
  ScriptOptions Following(ScriptOptions options);

  // Each is empty, or starts with punctuation.
  std::string summary() const;
  const std::string& failure() const { return failure_; }

 private:
  struct Step {
    std::vector<uint32_t> keys;   // Of the rows that were scored last.
    std::vector<int32_t> places;  // Of every row's chosen entries.
  };

  void Review(int row, std::span<const float> scores, std::vector<int>& chosen);
  void Fail(int row, std::string_view what);

  const double tolerance_;
  CompressedShape shape_;
  std::vector<Step> steps_;
  int step_ = -1;
  const Batch* batch_ = nullptr;
  int exact_rows_ = 0;
  double worst_ = 0;
  std::string failure_;
};

}  // namespace iskra
