#include "server/grammar/work_budget.h"

#include <ctime>
#include <exception>
#include <semaphore>

namespace iskra {
namespace {

constexpr int kStepsPerLook = 4096;  // At the clock, which is a system call.
constexpr std::chrono::milliseconds kCheckInterval{20};

// A run takes one of the turns when it outgrows this, so that small ones never wait.
constexpr int64_t kSmallRunBytes = 32 << 20;
std::counting_semaphore<> large_turns(4);

struct Stopped {};  // No std::exception, which libraries catch.

struct BoundedRun {
  const WorkBudget& budget;
  const std::chrono::nanoseconds start = ThreadCpuTime();
  std::chrono::nanoseconds checked = start;
  int64_t spent = 0;
  int64_t held = 0;
  int steps = 0;
  bool has_turn = false;
  absl::Status status;

  void Step() {
    if (++steps >= kStepsPerLook || spent + held > budget.bytes) Look();
  }

  void Look() {
    const std::chrono::nanoseconds now = ThreadCpuTime();
    if (spent + held > budget.bytes) status.Update(absl::ResourceExhaustedError("it needs too much memory"));
    if (now - start > budget.cpu_time) status.Update(absl::ResourceExhaustedError("it takes too long"));
    if (now - checked > kCheckInterval) {
      checked = now;
      status.Update(budget.check());
    }
    while (status.ok() && budget.takes_turns && !has_turn && spent + held > kSmallRunBytes) {
      has_turn = large_turns.try_acquire_for(kCheckInterval);
      status = budget.check();
    }
    if (!status.ok()) throw Stopped();
    steps = 0;
  }
};

constinit thread_local BoundedRun* current_run = nullptr;

}  // namespace

std::chrono::nanoseconds ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

absl::Status WorkBudget::Run(absl::FunctionRef<void()> work) {
  BoundedRun run{*this};
  current_run = &run;
  try {
    work();
  } catch (const Stopped&) {  // The run has the reason.
  } catch (const std::exception& error) {
    run.status.Update(absl::InvalidArgumentError(error.what()));
  }
  current_run = nullptr;
  if (run.has_turn) large_turns.release();
  cpu_time -= ThreadCpuTime() - run.start;
  return run.status;
}

void Spend(int64_t bytes) {
  if (current_run == nullptr) return;
  current_run->spent += bytes;
  current_run->Step();
}

void NoteHeld(int64_t bytes) {
  if (current_run == nullptr) return;
  current_run->held = bytes;
  current_run->Step();
}

}  // namespace iskra
