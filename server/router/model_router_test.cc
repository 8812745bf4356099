#include "server/router/model_router.h"

#include <fstream>
#include <random>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/router/fake_backend.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Pending = std::unique_ptr<ModelTicket>;

// Each takes its weights and 1 GiB of cache.
constexpr std::string_view kModels = R"(
[*]
ctx-size = 8192
cache-ram = 0
[a]
model = a-10
alias = first
[b]
model = b-10
[c]
model = c-10
[big]
model = big-60
)";

// The test's own time limit ends a wait that never would.
void WaitUntil(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

class RouterTest : public testing::Test {
 protected:
  void WritePresets(std::string_view text) const { std::ofstream(presets_) << text; }

  void Start(std::string_view presets, std::string_view flags = "") {
    spdlog::set_level(spdlog::level::off);
    WritePresets(presets);
    const CommandLine line = FakeCommandLine(absl::StrCat("--models-preset ", presets_, " ", flags));
    router_ = ModelRouter::Create(line, machine_, [this](absl::Status status) {
                if (fatal_) return;
                fatal_status_ = std::move(status);
                fatal_ = true;
              }).value();
    router_->LoadStartupModels();
  }

  void TearDown() override {
    router_.reset();
    EXPECT_EQ(machine_->used, 0);
    EXPECT_FALSE(machine_->overflowed);
  }

  static absl::StatusOr<ModelLease> Await(ModelTicket& ticket) { return ticket.Wait(std::chrono::hours(1)); }

  absl::StatusOr<ModelLease> Acquire(std::string_view name, std::optional<bool> autoload = {}) {
    const absl::StatusOr<Pending> ticket = router_->Request(name, autoload);
    return ticket.ok() ? Await(**ticket) : ticket.status();
  }

  ModelLease Use(std::string_view name) { return Acquire(name).value(); }
  absl::Status Refusal(std::string_view name) { return Acquire(name).status(); }
  ModelInfo Info(std::string_view name) { return router_->Find(name).value(); }
  Pending Ask(std::string_view name) { return router_->Request(name, {}).value(); }
  bool HasToWait(std::string_view name) {
    return Ask(name)->Wait(std::chrono::milliseconds(50)).value() == nullptr;
  }

  void WaitUntilDraining(std::string_view name) {
    WaitUntil([&] { return HasToWait(name); });
  }

  void BecomeASpark(bool driver_keeps_freed_memory) {
    machine_->info.shares_host_memory = true;
    machine_->total = 120 * kFakeGiB;
    machine_->pools = driver_keeps_freed_memory;
  }

  void UseAndUnload(std::string_view name) {
    Use(name);
    ASSERT_TRUE(router_->Unload(name).ok());
    WaitUntil([&] { return machine_->used == 0; });
  }

  std::vector<std::string> Loaded() {
    std::vector<std::string> ids;
    for (const ModelInfo& model : router_->List()) {
      if (model.state == ModelState::kLoaded) ids.push_back(model.id);
    }
    return ids;
  }

  void HoldLoadOf(const std::string& held) {
    machine_->while_loading = [this, held](const std::string& path) {
      if (path == held) WaitUntil([&] { return resume_.load(); });
      return absl::OkStatus();
    };
  }

  const std::string presets_ = testing::TempDir() + "/presets.ini";
  std::shared_ptr<FakeBackend> machine_ = std::make_shared<FakeBackend>();
  std::atomic<bool> resume_ = false;
  std::atomic<bool> fatal_ = false;
  absl::Status fatal_status_;
  std::unique_ptr<ModelRouter> router_;
};

TEST_F(RouterTest, LoadsOnDemandAndOpensTheHeaderOnce) {
  Start(kModels);
  const std::shared_ptr<EventStream> events = router_->Subscribe();
  EXPECT_EQ(Use("first")->id, "a");
  EXPECT_EQ(Use("a")->context(), 8192);
  EXPECT_EQ(machine_->opens, 1);
  const std::deque<RouterEvent> seen = events->Read({});
  ASSERT_EQ(seen.size(), 3);
  EXPECT_EQ(seen[0].state, ModelState::kLoading);
  EXPECT_EQ(seen[1].progress, 0.5F);
  EXPECT_EQ(seen[2].state, ModelState::kLoaded);
}

TEST_F(RouterTest, MonitoringLoadsNothing) {
  Start(kModels);
  EXPECT_THAT(Loaded(), ElementsAre());
  EXPECT_EQ(Info("big").meta.value_or(ModelMeta{}).bytes, 60 * kFakeGiB);
  EXPECT_EQ(machine_->weight_loads, 0);
  EXPECT_EQ(machine_->opens, 4);
}

TEST_F(RouterTest, RefusesUnknownNamesAndHonoursAutoload) {
  Start(kModels, "--no-models-autoload");
  EXPECT_EQ(Refusal("d"), absl::NotFoundError("model 'd' not found; the models are: a, b, big, c"));
  EXPECT_TRUE(absl::IsFailedPrecondition(Refusal("a")));
  EXPECT_TRUE(Acquire("a", /*autoload=*/true).ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(router_->Load("a")));
  EXPECT_TRUE(absl::IsFailedPrecondition(router_->Unload("b")));
}

TEST_F(RouterTest, TheDefaultModelTakesUnknownNames) {
  Start(kModels, "--default-model first");
  EXPECT_EQ(Use("")->id, "a");
  EXPECT_EQ(Use("gpt-4o")->id, "a");
  EXPECT_EQ(Use("b")->id, "b");
}

TEST_F(RouterTest, EvictsTheLeastRecentlyUsedIdleModel) {
  Start(kModels, "--models-max 2");
  for (const char* name : {"a", "b", "a", "c"}) Use(name);
  EXPECT_THAT(Loaded(), ElementsAre("a", "c"));
  const ModelLease busy = Use("a");
  for (const char* name : {"c", "b"}) Use(name);
  EXPECT_THAT(Loaded(), ElementsAre("a", "b"));
}

TEST_F(RouterTest, EvictsByBytesAndNoMoreThanNeeded) {
  Start(kModels, "--models-max 0");
  for (const char* name : {"a", "b", "c", "big"}) Use(name);
  EXPECT_THAT(Loaded(), ElementsAre("big", "c"));
}

TEST_F(RouterTest, UnifiedMemoryKeepsAReserveForTheHost) {
  BecomeASpark(/*driver_keeps_freed_memory=*/false);
  machine_->foreign = 50 * kFakeGiB;
  Start(kModels);
  Use("a");
  EXPECT_THAT(Refusal("big").message(), AllOf(HasSubstr("needs 61.00 GiB (weights 60.00 GiB, cache 1.00 GiB"),
                                              HasSubstr("budget is 60.00 GiB")));
  EXPECT_THAT(Loaded(), ElementsAre("a"));
  EXPECT_EQ(machine_->weight_loads, 1);
  machine_->foreign = 49 * kFakeGiB;
  Use("big");
  EXPECT_THAT(Loaded(), ElementsAre("big"));
}

TEST_F(RouterTest, AModelWakesIntoTheMemoryThatTheDriverKept) {
  BecomeASpark(/*driver_keeps_freed_memory=*/true);
  Start("[a]\nm = a-90\nc = 8192\ncache-ram = 0\nsleep-idle-seconds = 0");
  for (int night = 0; night < 3; ++night) {
    EXPECT_EQ(Refusal("a"), absl::OkStatus());
    WaitUntil([&] { return machine_->used == 0; });
    EXPECT_EQ(machine_->ReadMemory()->available, 29 * kFakeGiB);
  }
}

TEST_F(RouterTest, WhatTheDriverKeptCountsOnceAndOnlyWhileItIsThere) {
  BecomeASpark(/*driver_keeps_freed_memory=*/true);
  machine_->foreign_on_gpu = 5 * kFakeGiB;
  Start(absl::StrCat(kModels, "[huge]\nm = huge-200"), "--models-max 1");
  Use("big");
  EXPECT_THAT(Refusal("huge").message(), HasSubstr("budget is 105.00 GiB"));
  // From the first free on, half a GiB of the other program's passes for noise in the readings.
  for (const char* name : {"a", "b", "big", "c"}) {
    Use(name);
    EXPECT_THAT(Refusal("huge").message(), HasSubstr("budget is 105.50 GiB")) << name;
  }
  UseAndUnload("big");
  EXPECT_THAT(Refusal("huge").message(), HasSubstr("budget is 105.50 GiB"));

  machine_->foreign = 70 * kFakeGiB;  // The kernel takes pages from the pool for it.
  machine_->pooled = 20 * kFakeGiB;
  EXPECT_THAT(Refusal("big").message(), HasSubstr("budget is 35.50 GiB"));
}

TEST_F(RouterTest, MemoryThatCameBackIsNotCountedAgainWhenAnotherProgramTakesIt) {
  BecomeASpark(/*driver_keeps_freed_memory=*/false);
  Start(kModels);
  Use("big");
  machine_->foreign_on_gpu = 40 * kFakeGiB;
  UseAndUnload("big");
  UseAndUnload("a");
  machine_->foreign_on_gpu = 60 * kFakeGiB;
  EXPECT_THAT(Refusal("big").message(), HasSubstr("budget is 50."));
}

TEST_F(RouterTest, AFailedLoadLeavesOnlyWhatItAllocatedToTheDriver) {
  BecomeASpark(/*driver_keeps_freed_memory=*/true);
  machine_->while_loading = [](const std::string& /*path*/) { return absl::DataLossError("a short read"); };
  Start(absl::StrCat(kModels, "[huge]\nm = huge-200"));
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THAT(Refusal("big").message(), HasSubstr("a short read"));
  EXPECT_THAT(Refusal("huge").message(), HasSubstr("budget is 110.00 GiB"));
}

TEST_F(RouterTest, AnEngineWithAReplacedDrafterIsNotShared) {
  const std::string drafter = testing::TempDir() + "/drafter.gguf";
  std::ofstream(drafter) << "old";
  Start(absl::StrCat("[a]\nm = a-10\nmd = ", drafter));
  const ModelLease running = Use("a");
  std::ofstream(drafter) << "a new one";
  ASSERT_TRUE(router_->Reload().ok());
  EXPECT_NE(Use("a")->engine, running->engine);
  EXPECT_EQ(machine_->weight_loads, 1);
}

TEST_F(RouterTest, TheFirstModelLeavesRoomForASecond) {
  Start("[a]\nm = a-10\n[b]\nm = b-40");
  const EngineOptions options = Use("a")->engine_options;
  EXPECT_EQ(options.context, FakeBackend::kTrainedContext);
  EXPECT_GE(options.cache_tokens, 4 * options.context);
  EXPECT_EQ(Use("b")->context(), FakeBackend::kTrainedContext);
  EXPECT_THAT(Loaded(), ElementsAre("a", "b"));
}

TEST_F(RouterTest, ADefaultContextIsLoweredToFit) {
  Start("", "-m a-10 --memory-limit 12288");
  WaitUntil([&] { return router_->ready(); });
  EXPECT_EQ(Use("anything")->context(), 16384);
  EXPECT_THAT(Info("").warnings, ElementsAre(HasSubstr("lowered from 32768 to 16384")));
}

TEST_F(RouterTest, AnExplicitContextMayExceedTheModelsOwn) {
  Start("[a]\nm = a-10\nc = 65536\ncache-ram = 0");
  EXPECT_EQ(Use("a")->context(), 65536);
  EXPECT_EQ(Info("a").memory_bytes, 18 * kFakeGiB);
  EXPECT_THAT(Info("a").warnings, ElementsAre(HasSubstr("exceeds the context that the model declares")));
}

TEST_F(RouterTest, PresetsOverOneFileShareIt) {
  Start("[*]\nm = a-10\nc = 8192\ncram = 0\n[hot]\ntemp = 1\n[cold]\ntemp = 0\n[long]\nc = 16384",
        "--models-max 1");
  const ModelLease hot = Use("hot");
  EXPECT_EQ(Use("cold")->engine, hot->engine);
  EXPECT_NE(Use("long")->engine, hot->engine);
  EXPECT_EQ(machine_->opens, 1);
  EXPECT_EQ(machine_->weight_loads, 1);
  EXPECT_EQ(machine_->used, 13 * kFakeGiB);
  ASSERT_TRUE(router_->Unload("cold").ok());
  EXPECT_THAT(Loaded(), ElementsAre("hot", "long"));
}

TEST_F(RouterTest, EvictingAnEngineKeepsTheWeightsThatItsSuccessorNeeds) {
  Start("[*]\nm = a-10\n[short]\nc = 8192\n[long]\nc = 16384", "--memory-limit 12288");
  for (const char* name : {"short", "long", "short"}) Use(name);
  EXPECT_EQ(machine_->engine_starts, 3);
  EXPECT_EQ(machine_->weight_loads, 1);
}

TEST_F(RouterTest, ABusyModelIsDrainedAndWaitersGoInOrder) {
  Start(kModels, "--models-max 1");
  ModelLease running = Use("a");
  Pending second = Ask("b");
  WaitUntilDraining("a");
  Pending third = Ask("a");
  EXPECT_THAT(Loaded(), ElementsAre("a"));
  running.reset();
  running = Await(*second).value();
  EXPECT_THAT(Loaded(), ElementsAre("b"));
  running.reset();
  EXPECT_EQ(Await(*third).value()->id, "a");
}

TEST_F(RouterTest, NoPresetAllocatesBeforeTheEvictedModelIsFreed) {
  std::atomic<bool> freeing = false;
  machine_->while_freeing = [&] {
    freeing = true;
    WaitUntil([&] { return resume_.load(); });
  };
  Start("[old]\nm = old-60\n[new]\nm = new-60\n[twin]\nm = new-60");
  Use("old");
  ASSERT_TRUE(router_->Load("new").ok());
  WaitUntil([&] { return freeing.load(); });
  EXPECT_TRUE(HasToWait("twin"));
  resume_ = true;
  Use("twin");
  router_.reset();
}

TEST_F(RouterTest, ACancelledWaiterEvictsNothing) {
  Start(kModels, "--models-max 1");
  const ModelLease running = Use("a");
  Pending waiting = Ask("b");
  WaitUntilDraining("a");
  waiting.reset();
  EXPECT_EQ(Use("a")->engine, running->engine);
  WaitUntil([&] { return Info("b").state == ModelState::kUnloaded; });
  EXPECT_EQ(Info("b").error, "");
}

TEST_F(RouterTest, ASlowLoadHoldsUpNoOtherModel) {
  HoldLoadOf("b-10");
  Start(kModels);
  Use("a");
  Pending slow = Ask("b");
  for (const char* name : {"a", "c"}) Use(name);
  EXPECT_THAT(Loaded(), ElementsAre("a", "c"));
  resume_ = true;
  EXPECT_TRUE(Await(*slow).ok());
}

TEST_F(RouterTest, AFailedLoadStatesItsCauseAndIsTriedAgain) {
  machine_->while_loading = [&](const std::string& /*path*/) {
    return resume_ ? absl::OkStatus() : absl::DataLossError("a short read");
  };
  Start(kModels);
  EXPECT_EQ(Refusal("a"), absl::InternalError("model 'a' failed to load: a short read"));
  EXPECT_EQ(Info("a").error, "a short read");
  WaitUntil([&] { return machine_->used == 0; });
  resume_ = true;
  Use("a");
  EXPECT_EQ(Info("a").error, "");
  EXPECT_FALSE(fatal_);
}

TEST_F(RouterTest, SleepFreesTheMemoryAndARequestWakesIt) {
  Start("[a]\nm = a-10\nsleep-idle-seconds = 0\nload-on-startup = on", "--no-models-autoload");
  WaitUntil([&] { return Info("a").state == ModelState::kSleeping && machine_->used == 0; });
  EXPECT_NE(Info("a").profile, nullptr);
  EXPECT_EQ(machine_->weight_loads, 1);
  const ModelLease awake = Use("a");
  EXPECT_EQ(Info("a").state, ModelState::kLoaded);
  EXPECT_EQ(machine_->weight_loads, 2);
}

TEST_F(RouterTest, UnloadWaitsForRequestsUntilTheStopTimeout) {
  Start("[patient]\nm = a-10\nstop-timeout = 9999\n[hasty]\nm = b-10\nstop-timeout = 0");
  ModelLease patient = Use("patient");
  ModelLease hasty = Use("hasty");
  for (const char* name : {"patient", "hasty"}) ASSERT_TRUE(router_->Unload(name).ok());
  EXPECT_FALSE(patient->revoked);
  EXPECT_TRUE(hasty->revoked);
  EXPECT_GT(machine_->used, 20 * kFakeGiB);
  patient = hasty = nullptr;
  WaitUntil([&] { return machine_->used == 0; });
}

TEST_F(RouterTest, UnloadStopsALoad) {
  HoldLoadOf("a-10");
  Start(kModels);
  ASSERT_TRUE(router_->Load("a").ok());
  WaitUntil([&] { return machine_->used > 0; });
  ASSERT_TRUE(router_->Unload("a").ok());
  resume_ = true;
  WaitUntil([&] { return machine_->used == 0; });
  EXPECT_EQ(machine_->weight_loads, 0);
}

TEST_F(RouterTest, ReloadUnloadsOnlyWhatChanged) {
  Start("[same]\nm = a-1\n[changed]\nm = b-1\n[gone]\nm = c-1");
  for (const char* name : {"same", "changed"}) Use(name);
  const ModelLease running = Use("gone");
  for (const char* broken : {"[same\nm = a-1", "[*]\nctx = 1\n[same]\nm = a-1", "[same]\nm a-1"}) {
    WritePresets(broken);
    EXPECT_THAT(router_->Reload().message(), HasSubstr("the previous configuration stays"));
  }
  EXPECT_THAT(Loaded(), ElementsAre("changed", "gone", "same"));

  WritePresets("; moved\n[changed]\nm = d-1\n[same]\nmodel = a-1\n[new]\nm = e-1");
  ASSERT_TRUE(router_->Reload().ok());
  EXPECT_THAT(Loaded(), ElementsAre("same"));
  EXPECT_FALSE(running->revoked);
  EXPECT_FALSE(running->engine->stats().failed);
  EXPECT_TRUE(absl::IsNotFound(Refusal("gone")));
  EXPECT_EQ(Use("changed")->path, "d-1");
}

TEST_F(RouterTest, DownloadsOnlyWhatTheCacheLacks) {
  machine_->cached = {{"org/have", "have-1"}};
  Start("[have]\nhf = org/have\n[lack]\nhf = org/lack-1");
  EXPECT_EQ(Use("have")->path, "have-1");
  EXPECT_EQ(machine_->downloads, 0);
  Use("lack");
  EXPECT_EQ(machine_->downloads, 1);
}

TEST_F(RouterTest, ASingleModelIsUnavailableUntilLoaded) {
  HoldLoadOf("a-10");
  Start("", "-m a-10 -a name");
  EXPECT_TRUE(absl::IsUnavailable(Refusal("")));
  resume_ = true;
  WaitUntil([&] { return router_->ready(); });
  EXPECT_EQ(Use("other")->id, "name");
}

TEST_F(RouterTest, ASingleModelThatFailsToLoadIsFatal) {
  Start("", "-m broken");
  WaitUntil([&] { return fatal_.load(); });
  EXPECT_THAT(fatal_status_.message(), HasSubstr("broken: damaged"));
}

TEST_F(RouterTest, AFailedDeviceIsFatal) {
  Start(kModels);
  machine_->device_failed = true;
  Use("a");
  WaitUntil([&] { return fatal_.load(); });
  EXPECT_THAT(fatal_status_.message(), HasSubstr("the device failed"));
}

TEST_F(RouterTest, ADeviceThatFailsInALoadIsFatal) {
  machine_->while_loading = [&](const std::string& /*path*/) {
    machine_->device_failed = true;
    return absl::InternalError("a launch failure");
  };
  Start(kModels);
  EXPECT_FALSE(Refusal("a").ok());
  WaitUntil([&] { return fatal_.load(); });
  EXPECT_EQ(fatal_status_.message(), "the device failed: a launch failure");
}

TEST_F(RouterTest, CloseServesThoseWhoAlreadyWait) {
  HoldLoadOf("a-10");
  Start(kModels);
  Pending waiting = Ask("a");
  router_->Close();
  EXPECT_TRUE(absl::IsUnavailable(Refusal("a")));
  resume_ = true;
  EXPECT_TRUE(Await(*waiting).ok());
}

TEST_F(RouterTest, RacingRequestsAllGetTheirModelWithinTheMachinesMemory) {
  const std::string presets =
      absl::StrCat(kModels, "[a2]\nm = a-10\nc = 16384\n[b2]\nm = b-10\nsleep-idle-seconds = 0");
  BecomeASpark(/*driver_keeps_freed_memory=*/true);
  machine_->total = 80 * kFakeGiB;
  Start(presets, "--models-max 3 --stop-timeout 9999");
  const std::vector<std::string> names = {"a", "a2", "b", "b2", "c", "big"};
  std::vector<std::jthread> clients;
  for (int seed = 0; seed < 12; ++seed) {
    clients.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int request = 0; request < 100; ++request) {
        const std::string& name = names[random() % names.size()];
        if (random() % 10 == 0) router_->Unload(name).IgnoreError();
        if (random() % 10 == 0) router_->Load(name).IgnoreError();
        const absl::StatusOr<ModelLease> lease = Acquire(name);
        ASSERT_EQ(lease.status(), absl::OkStatus());
        std::this_thread::yield();
        EXPECT_EQ((*lease)->id, name);
        EXPECT_FALSE((*lease)->engine->stats().failed);
      }
    });
  }
  clients.clear();
  EXPECT_GT(machine_->weight_loads, 4);
}

}  // namespace
}  // namespace iskra
