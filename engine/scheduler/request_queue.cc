#include "engine/scheduler/request_queue.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <ranges>
#include <utility>

namespace iskra {

RequestQueue::Pointer RequestQueue::NextOf(const Sequence& sequence) const {
  const std::deque<Pointer>& waiting = requests_.at(sequence.request->id).waiting;
  return waiting.empty() ? nullptr : waiting.front();
}

std::span<const RequestQueue::Pointer> RequestQueue::Behind(Priority priority) const {
  return {lowest_first_.begin(),
          std::ranges::lower_bound(lowest_first_, priority, std::greater(), &Sequence::priority)};
}

std::vector<RequestQueue::Pointer> RequestQueue::Select(
    absl::FunctionRef<bool(const Sequence&)> wanted) const {
  std::vector<Pointer> selected;
  const auto matches = [&](const Pointer& sequence) { return wanted(*sequence); };
  std::ranges::copy_if(running_, std::back_inserter(selected), matches);
  for (const Request& request : std::views::values(requests_))
    std::ranges::copy_if(request.waiting, std::back_inserter(selected), matches);
  return selected;
}

void RequestQueue::Add(Pointer sequence) {
  Change(sequence->request->id, [&](Request& request) { request.waiting.push_back(std::move(sequence)); });
}

void RequestQueue::Start(Pointer sequence) {
  Change(sequence->request->id, [&](Request& request) {
    request.waiting.pop_front();
    ++request.running;
  });
  lowest_first_.insert(lowest_first_.begin() + std::ssize(Behind(sequence->priority)), sequence);
  running_.push_back(std::move(sequence));
}

void RequestQueue::Pause(Pointer sequence) {
  Change(sequence->request->id, [&](Request& request) {
    StopRunning(*sequence, request);
    request.waiting.push_front(std::move(sequence));
  });
}

void RequestQueue::Remove(const Sequence& sequence) {
  Change(sequence.request->id, [&](Request& request) {
    if (StopRunning(sequence, request)) {
      request.ticket = ++tickets_;
    } else {
      std::erase_if(request.waiting, [&](const Pointer& other) { return other.get() == &sequence; });
    }
  });
}

// Keeps the line and the counts right.
void RequestQueue::Change(int64_t id, absl::FunctionRef<void(Request&)> change) {
  const auto [entry, added] = requests_.try_emplace(id);
  Request& request = entry->second;
  if (added) request.ticket = ++tickets_;
  line_.erase({request.running, request.ticket});
  waiting_ -= static_cast<int>(request.waiting.size());
  change(request);
  waiting_ += static_cast<int>(request.waiting.size());
  if (!request.waiting.empty()) {
    const Pointer& next = request.waiting.front();
    next->priority = {request.running, request.ticket};
    line_.emplace(next->priority, next);
  } else if (request.running == 0) {
    requests_.erase(entry);
  }
}

// Returns false if it does not run.
bool RequestQueue::StopRunning(const Sequence& sequence, Request& request) {
  const auto place = std::ranges::find(running_, &sequence, &Pointer::get);
  if (place == running_.end()) return false;
  --request.running;
  const int64_t id = sequence.request->id;
  for (auto later = running_.erase(place); later != running_.end(); ++later) {
    if ((*later)->request->id == id) --(*later)->priority.rank;
  }
  lowest_first_ = running_;
  std::ranges::sort(lowest_first_, std::greater(), &Sequence::priority);
  return true;
}

}  // namespace iskra
