#include "absl/strings/str_format.h"
#include "engine/checks/selftest_cases.h"

namespace iskra {

namespace {

void AddHeadShapes(Cases& cases) {
  struct Heads {
    int heads, kv_heads, head_dim, window;
  };
  bool variant = false;
  for (const Heads& shape : {Heads{6, 2, 8, 0},
                             {9, 3, 64, 100},
                             {5, 5, 80, 0},
                             {8, 2, 128, 0},
                             {7, 1, 128, 300},
                             {20, 1, 32, 0},
                             {4, 2, 256, 0},
                             {8, 1, 512, 0},
                             {3, 3, 320, 100}}) {
    variant = !variant;
    RandomModel model = WithHeads({.mixers = shape.window > 0 ? "W" : "F", .window = shape.window},
                                  shape.heads, shape.kv_heads, shape.head_dim);
    model.attention.qk_norms = !variant;
    model.attention.rope.pairs = variant ? RopePairs::kAdjacent : RopePairs::kHalves;
    cases.push_back({absl::StrFormat("attention %d/%d x %d%s", shape.heads, shape.kv_heads, shape.head_dim,
                                     shape.window > 0 ? ", window" : ""),
                     model});
  }
}

void AddAttentionOptions(Cases& cases) {
  RandomModel normed;
  normed.attention.qk_norms = true;
  RandomModel gated = normed;
  gated.attention.shape.gated = true;
  cases.push_back({"attention gated, RoPE 64/256", WithHeads(gated, 6, 1, 256, 64)});
  cases.push_back({"attention gated, RoPE 20/80", WithHeads(gated, 4, 2, 80, 20)});
  cases.push_back({"attention sinks, window 128", WithHeads(RandomWindowed(128), 8, 1, 64)});
  cases.push_back({"attention sinks, window 21", WithHeads(RandomWindowed(21), 3, 3, 128)});

  RandomModel tied = normed;
  tied.attention.shape.kv = KvProjection::kKeysOnly;
  tied.attention.shape.value_norm = true;
  tied.attention.shape.scale_dim = 100;
  cases.push_back({"attention with values from keys", tied});
  RandomModel shared = normed;
  shared.layers = 4, shared.mixers = "WF", shared.window = 70, shared.window_head_dim = 128,
  shared.shared_kv_layers = 2;
  cases.push_back({"attention with shared KV caches", shared});
  RandomModel warming{.sharpness = 1.2F};
  warming.attention.rope.temperature = 0.3F;
  warming.attention.rope.temperature_period = 100;
  cases.push_back({"attention with a temperature", warming});
}

// The merging of splits takes a second batch of them from 4,608 tokens on, and a second pass for its maximum
// from 8,192 on.
void AddLongContexts(Cases& cases) {
  const auto add = [&](int pages, int head_dim) {
    cases.push_back({absl::StrFormat("attention x %d after %d tokens", head_dim, pages * kPageTokens),
                     WithHeads({.layers = 1, .sharpness = 3}, 2, 1, head_dim, 16),
                     {.repeated_pages = pages}});
  };
  add(70, 512);
  add(125, 128);
  add(625, 32);
}

void AddCacheTypes(Cases& cases) {
  using enum CacheType;
  // An error of 1e-3 in a key or value now and then moves it to the next code, which is a whole step away.
  const auto add = [&](std::string_view name, RandomModel model, CacheTypes types) {
    model.sharpness = 1.2F;
    const bool coarse = types.keys == kFp8 || types.values == kFp8;
    cases.push_back({absl::StrFormat("cache %s", name), model, {types}, coarse ? 6e-2 : 2.5e-2});
  };
  add("fp8 x 128", WithHeads({}, 4, 2, 128), {kFp8, kFp8});
  add("int8 x 128", WithHeads({}, 4, 2, 128), {kInt8, kInt8});
  add("fp8 and int8 x 80", WithHeads({}, 3, 3, 80), {kFp8, kInt8});
  add("int8 and f16 x 256", WithHeads({}, 2, 1, 256, 64), {kInt8, kF16});
  add("fp8 and int8 x 512", WithHeads({}, 2, 1, 512), {kFp8, kInt8});
  add("f16 and fp8, window", RandomWindowed(128), {kF16, kFp8});
}

}  // namespace

void AddAttentionCases(Cases& cases) {
  for (const auto add : {AddHeadShapes, AddAttentionOptions, AddLongContexts, AddCacheTypes}) add(cases);
}

}  // namespace iskra
