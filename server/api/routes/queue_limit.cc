#include "server/api/routes/queue_limit.h"

#include "absl/strings/str_cat.h"

namespace iskra {

absl::StatusOr<QueueLimit::Place> QueueLimit::Enter(const std::string& model, int choices) {
  const std::scoped_lock lock(mutex_);
  Taken& taken = models_[model];
  if (taken.choices + choices > kChoicesOfAModel) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is full: at most ", kChoicesOfAModel,
                     " replies of a model may run or wait; try again shortly"));
  }
  if (requests_ >= kRequests && taken.requests >= kAssuredRequests) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is full: ", requests_, " requests run or wait; try again shortly"));
  }
  ++requests_;
  ++taken.requests;
  taken.choices += choices;
  return Place(this, Leave{model, choices});
}

void QueueLimit::Leave::operator()(QueueLimit* queue) const {
  const std::scoped_lock lock(queue->mutex_);
  Taken& taken = queue->models_[model];
  --queue->requests_;
  --taken.requests;
  taken.choices -= choices;
}

}  // namespace iskra
