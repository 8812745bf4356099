#include "server/grammar/work_budget.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace iskra {
namespace {

void Spin() {
  while (true) Spend();
}

TEST(WorkBudget, EndlessWorkIsCancelled) {
  WorkBudget budget{.check = [] { return absl::CancelledError("gone"); }};
  EXPECT_EQ(budget.Run(Spin), absl::CancelledError("gone"));
}

TEST(WorkBudget, EndlessWorkRunsOutOfTime) {
  WorkBudget budget{.cpu_time = std::chrono::milliseconds(20)};
  EXPECT_EQ(budget.Run(Spin), absl::ResourceExhaustedError("it takes too long"));
  EXPECT_LT(budget.cpu_time.count(), 0);
}

TEST(WorkBudget, SpentMemoryAddsUpAndHeldMemoryDoesNot) {
  WorkBudget budget{.bytes = 1000};
  int steps = 0;
  const absl::Status status = budget.Run([&] {
    for (;; ++steps) {
      NoteHeld(500);
      Spend(100);
    }
  });
  EXPECT_EQ(status, absl::ResourceExhaustedError("it needs too much memory"));
  EXPECT_EQ(steps, 5);
  EXPECT_TRUE(budget.Run([] { Spend(1000); }).ok());
}

TEST(WorkBudget, AnExceptionIsAnError) {
  EXPECT_EQ(WorkBudget().Run([] { throw std::runtime_error("bad"); }), absl::InvalidArgumentError("bad"));
}

}  // namespace
}  // namespace iskra
