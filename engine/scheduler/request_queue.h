// Which sequences run and which wait, and in what order of priority. Requests are equals, whatever their
// number of choices: every request's first running choice comes before any request's second.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/scheduler/sequence.h"

namespace iskra {

class RequestQueue {
 public:
  using Pointer = std::shared_ptr<Sequence>;

  bool empty() const { return requests_.empty(); }
  int waiting() const { return waiting_; }

  // In the order in which they started.
  const std::vector<Pointer>& running() const { return running_; }

  // The next choice of each request that has any waiting.
  const std::map<Priority, Pointer>& line() const { return line_; }

  // The one in line for the same request, or null.
  Pointer NextOf(const Sequence& sequence) const;

  // The running sequences with a lower priority, the lowest first.
  std::span<const Pointer> Behind(Priority priority) const;
  const Pointer& LastRunning() const { return lowest_first_.front(); }

  std::vector<Pointer> Select(absl::FunctionRef<bool(const Sequence&)> wanted) const;

  void Add(Pointer sequence);
  // For one that is in line.
  void Start(Pointer sequence);
  // It becomes its request's next.
  void Pause(Pointer sequence);
  // If it ran, its request has had a turn, and goes to the back for the next.
  void Remove(const Sequence& sequence);

 private:
  struct Request {
    int64_t ticket = 0;
    int running = 0;
    std::deque<Pointer> waiting;
  };

  void Change(int64_t id, absl::FunctionRef<void(Request&)> change);
  bool StopRunning(const Sequence& sequence, Request& request);

  std::map<int64_t, Request> requests_;  // By id.
  std::map<Priority, Pointer> line_;
  std::vector<Pointer> running_;
  std::vector<Pointer> lowest_first_;  // The same ones.
  int waiting_ = 0;
  int64_t tickets_ = 0;
};

}  // namespace iskra
