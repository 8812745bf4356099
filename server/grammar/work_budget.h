// Limits and cancels work that reports its progress, as the schema compiler, the matchers and xgrammar do.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace iskra {

struct WorkBudget {
  std::function<absl::Status()> check = absl::OkStatus;  // Fails once nobody waits for the result.
  std::chrono::nanoseconds cpu_time = std::chrono::seconds(20);
  int64_t bytes = int64_t{512} << 20;  // That one run may hold at once.
  bool takes_turns = true;             // Only a few such runs in a process may hold much memory at once.

  // Runs `work` on the calling thread, and takes its time from `cpu_time`. Fails with the error of `check`,
  // with ResourceExhausted past a limit, and with InvalidArgument if `work` throws. Work is stopped by an
  // exception, so what it was changing must be thrown away. Runs do not nest.
  absl::Status Run(absl::FunctionRef<void()> work);
};

// Reports a short step of work, which adds so much memory. Outside a run it does nothing.
void Spend(int64_t bytes = 0);

// Likewise, for memory that also shrinks: `bytes` takes the place of the last call's.
void NoteHeld(int64_t bytes);

// Of the calling thread.
std::chrono::nanoseconds ThreadCpuTime();

}  // namespace iskra
