// Decides which models are in memory, and lends them to requests.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/router/event_stream.h"
#include "server/router/model_info.h"
#include "server/router/served_model.h"
#include "server/settings/settings.h"

namespace iskra {

// A request's place in the line for a model. Destroying it gives the place up.
class ModelTicket {
 public:
  virtual ~ModelTicket() = default;

  virtual const std::string& model_id() const = 0;

  // Null if the model is not ready within `timeout`; any other result is the last. Fails with
  //   Unavailable  if the model was unloaded meanwhile
  //   Internal     with the cause, if it cannot fit or its load failed.
  virtual absl::StatusOr<ModelLease> Wait(std::chrono::milliseconds timeout) = 0;
};

// Thread-safe. A `name` is an id or an alias; in single-model mode every name, the empty one too, is that
// model. Error messages are written for the client.
class Router {
 public:
  virtual ~Router() = default;

  // The process's settings, with the model settings of the command line and environment.
  virtual const Settings& settings() const = 0;
  virtual bool single_model() const = 0;

  // False in single-model mode until the model has loaded for the first time.
  virtual bool ready() const = 0;

  // Monitoring: these never load or wake a model, nor keep one alive. Find fails with NotFound.
  virtual std::vector<ModelInfo> List() = 0;
  virtual absl::StatusOr<ModelInfo> Find(std::string_view name) = 0;
  virtual std::shared_ptr<EventStream> Subscribe() = 0;  // Until the stream is dropped.

  // Has the model loaded or woken, in order of arrival. `autoload` overrides --models-autoload. Fails with
  //   NotFound            for a missing or unknown name; the message lists the ids
  //   FailedPrecondition  if it is unloaded and autoload is off
  //   Unavailable         if not ready(), or after Close()
  //   Internal            with the cause, if its settings are wrong.
  virtual absl::StatusOr<std::unique_ptr<ModelTicket>> Request(std::string_view name,
                                                               std::optional<bool> autoload) = 0;

  // These return at once. They fail with NotFound for an unknown name and with FailedPrecondition if the
  // model is already running, or not running. Load fails with Internal if the model's settings are wrong.
  virtual absl::Status Load(std::string_view name) = 0;
  virtual absl::Status Unload(std::string_view name) = 0;

  // Reads all sources again and unloads the models that changed or vanished, once their requests have ended.
  // On failure the previous configuration stays in force.
  virtual absl::Status Reload() = 0;

  // Refuses new requests and stops the loads that no request waits for. Running and waiting requests go on.
  virtual void Close() = 0;
};

}  // namespace iskra
