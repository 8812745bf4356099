#include "engine/checks/selftest.h"

#include "engine/checks/selftest_cases.h"
#include "engine/checks/test_devices.h"
#include "engine/model/cache_sizes.h"

namespace iskra {
namespace {

using SelftestTest = DeviceTest;

// On the CPU this shows only that the checks run, and that their logits are finite.
TEST_P(SelftestTest, EveryKernelMatchesItsTwin) {
  int checks = 0;
  const absl::Status status = RunSelftest(device_, [&](const CheckResult& result) {
    EXPECT_TRUE(result.passed) << result.name << ": " << result.detail;
    ++checks;
  });
  EXPECT_TRUE(status.ok()) << status;
  EXPECT_GT(checks, AllFormats().size());
}

// The twin's own check: however a row's state came about, it gives what its tokens give in one go.
TEST(ScriptTest, StatesEqualAPlainRunOfTheirTokens) {
  RandomModel random = RandomHybrid();
  random.hidden = random.mlp.width = 32;
  random.attention.shape.heads = random.attention.shape.kv_heads = 1;
  random.delta = {.key_heads = 2, .value_heads = 4, .head_dim = 8, .tiled_heads = true};
  random.window = 70;
  random.mixers = "DW";
  const auto model = *random.Load(*OpenDevice({DeviceKind::kCpu, false, 1}));
  const auto executor = *model->NewExecutor({.limits = {256, 1}, .window_pages = 4, .states = 1});
  const std::vector<int32_t> pages{0, 1, 2, 3};
  const std::vector<ScriptRow> rows = *RunScript(*model);
  int compared = 0;
  for (const ScriptRow& row : rows) {
    const int count = static_cast<int>(row.history.size());
    if (count > 256) continue;
    ASSERT_TRUE(
        executor->Forward({Phase::kPrompt, row.history, {{0, count, 0, {}, pages, {.to = 0}}}, {count - 1}})
            .ok());
    ASSERT_EQ(*executor->ReadLogits(0), row.values) << "step " << row.step << ", position " << count - 1;
    ++compared;
  }
  EXPECT_GT(compared, 250);
}

std::vector<std::vector<float>> ScriptValues(const std::shared_ptr<Device>& device, const ModelSpec& spec,
                                             const TensorFinder& tensors, const ScriptOptions& options = {}) {
  const auto model = Model::Load(device, spec, tensors).value();
  const std::vector<ScriptRow> rows = RunScript(*model, options).value();
  std::vector<std::vector<float>> values(rows.size());
  std::ranges::transform(rows, values.begin(), &ScriptRow::values);
  return values;
}

TEST_P(SelftestTest, APartWithoutABiasLeavesTheOthersTheirs) {
  RandomModel random{.layers = 1, .hidden = 64, .mlp = {64}, .zeroed = {"attn_k.bias"}};
  random.attention.qkv_biases = true;
  ModelSpec spec = random.Spec();
  const auto with_zeros = ScriptValues(device_, spec, random.Tensors());
  spec.linears[std::to_underlying(std::get<AttentionSpec>(spec.blocks[0].sublayer).projection)]
      .biases[1]
      .reset();
  EXPECT_TRUE(ScriptValues(device_, spec, random.Tensors()) == with_zeros);
}

TEST_P(SelftestTest, TheWorkspaceFollowsTheContextAndNotTheCache) {
  for (const RandomModel& random : {RandomModel(), RandomCompressed()}) {
    const auto workspace = [&](int64_t cache_tokens) {
      const ModelSpec spec = random.Spec();
      const EngineOptions options{.context = 4096, .cache_tokens = cache_tokens};
      return device_->PlanExecutor(spec, ExecutorOptionsFor(*device_, spec, options)).memory.workspace;
    };
    EXPECT_EQ(workspace(1 << 23), workspace(1 << 20));
  }
}

using OverlapTest = DeviceTest;

// A kernel that reads too early gives other bits when it has to wait for all that came before it.
TEST_P(OverlapTest, ChangesNoBit) {
  const auto serial =
      OpenDevice({.kind = DeviceKind::kCuda, .portable_kernels = GetParam() == "portable", .overlap = false})
          .value();
  for (const SelftestCase& test : SelftestCases()) {
    const TensorFinder tensors = test.model.Tensors();
    EXPECT_TRUE(ScriptValues(device_, test.model.Spec(), tensors, test.options) ==
                ScriptValues(serial, test.model.Spec(), tensors, test.options))
        << test.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, OverlapTest, testing::Values("cuda", "portable"), DeviceName);
INSTANTIATE_TEST_SUITE_P(Devices, SelftestTest, testing::Values("cpu", "cuda", "portable"), DeviceName);

}  // namespace
}  // namespace iskra
