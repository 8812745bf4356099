// Bounds the work that the server has accepted and not yet finished.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"

namespace iskra {

// Counts what runs or waits for each model by itself, so that a model which is busy, loading or downloading
// turns away no other model's requests. Thread-safe.
class QueueLimit {
 public:
  static constexpr int kChoicesOfAModel = 1024;

  // Each request holds a connection, of which there are 2,048. Beyond kRequests in all, the rest are left to
  // other calls and to the models that have fewer than kAssuredRequests.
  static constexpr int kRequests = 1536;
  static constexpr int kAssuredRequests = 64;

  struct Leave {
    std::string model;
    int choices = 0;
    void operator()(QueueLimit* queue) const;
  };
  using Place = std::unique_ptr<QueueLimit, Leave>;

  absl::StatusOr<Place> Enter(const std::string& model, int choices);

 private:
  struct Taken {
    int requests = 0;
    int choices = 0;
  };

  std::mutex mutex_;
  std::map<std::string, Taken> models_;
  int requests_ = 0;
};

}  // namespace iskra
