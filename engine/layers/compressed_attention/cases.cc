#include <algorithm>

#include "absl/strings/str_format.h"
#include "engine/checks/selftest_cases.h"

namespace iskra {

namespace {

constexpr double kExact = 1e-2;  // The usual tolerance.

// One layer, without its rounding, and with experts that add nothing.
RandomModel CompressedLayerModel(int ratio) {
  RandomModel model = RandomCompressed();
  model.layers = 1;
  model.ratios = {ratio};
  model.compressed.shape.rounded = false;
  model.window = std::max(ratio, 9);
  model.zeroed = {"ffn_down", "ffn_down_exps"};
  return model;
}

RandomModel Rounded(RandomModel model) {
  model.compressed.shape.rounded = true;
  return model;
}

}  // namespace

// Each case adds a kernel or two to those of the ones before, so the first that fails names the fault.
void AddCompressedAttentionCases(Cases& cases) {
  constexpr double kCodeStep = 2.5e-2;  // As for the 8-bit caches.
  constexpr double kFp4Step = 0.1;      // A value that tips to the next E2M1 code changes by a third.
  const auto add = [&](std::string_view name, const RandomModel& model, double tolerance = kExact,
                       double score_tolerance = 0, int repeated_pages = 0) {
    cases.push_back({absl::StrFormat("compressed attention, %s", name),
                     model,
                     {.repeated_pages = repeated_pages},
                     tolerance,
                     score_tolerance});
  };
  add("window", WithHeads(CompressedLayerModel(0), 6, 1, 104, 16));
  add("window, FP8", Rounded(WithHeads(CompressedLayerModel(0), 6, 1, 104, 16)), kCodeStep);
  add("entries of 128", CompressedLayerModel(128));
  RandomModel indexed = CompressedLayerModel(4);
  CompressedShape& shape = indexed.compressed.shape;
  shape.index_top_k = 512;
  add("entries of 4", indexed);
  add("entries of 4, FP8 x 512", Rounded(WithHeads(indexed, 20, 1, 512, 64)), kCodeStep);

  shape.index_top_k = 700;
  shape.index_heads = 12;
  add("indexer, 40,000 tokens", indexed, kExact, kExact, 625);
  shape.index_top_k = 12;
  add("indexer", indexed, kExact, kExact);
  shape.index_heads = 64;
  shape.index_dim = 128;
  // A row has only 21 keys, so in a small head one FP8 code that tips would outweigh the rest of the error.
  add("indexer, FP4 x 128", Rounded(WithHeads(indexed, 4, 1, 512, 64)), kCodeStep, kFp4Step);
  indexed.zeroed.emplace_back("indexer.proj");
  add("indexer, ties", indexed);

  RandomModel whole = InFormats(RandomCompressed(), {"Q8_0", "F16", "Q4_0"});
  whole.compressed.shape.index_top_k = 512;
  whole.compressed.shape.rounded = false;
  whole.hashed_layers = whole.layers;  // Attention's output would leave scores no margin.
  add("three layers", whole);
}

}  // namespace iskra
