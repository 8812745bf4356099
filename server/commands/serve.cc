// `iskra [flags]`: serves until a signal or a fatal error.
#include "server/commands/serve.h"

#include <malloc.h>
#include <pthread.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/api/api_server.h"
#include "server/router/device_backend.h"
#include "server/router/model_router.h"
#include "server/settings/version.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

// Lets the main thread wait for a signal or for another thread's call. It must exist before any other thread,
// as threads inherit the blocked signals.
class StopSignals {
 public:
  StopSignals() {
    std::signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals_);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals_, signal);
    // nohup has it ignored, but a signal that is blocked would arrive all the same.
    if (struct sigaction hangup{}; sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
      sigaddset(&signals_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // SIGHUP ends only the first wait, as a terminal that closes may send several.
  void Wait() {
    int signal = 0;
    sigwait(&signals_, &signal);
    sigdelset(&signals_, SIGHUP);
  }

  void Wake() const { pthread_kill(main_thread_, SIGINT); }

  void Fail(const absl::Status& status) {
    const std::scoped_lock lock(mutex_);
    failure_.Update(status);
    Wake();
  }

  absl::Status failure() {
    const std::scoped_lock lock(mutex_);
    return failure_;
  }

 private:
  const pthread_t main_thread_ = pthread_self();
  sigset_t signals_{};
  std::mutex mutex_;
  absl::Status failure_;
};

std::string Address(const ServerSettings& settings, int port) {
  const std::string host = absl::StrContains(settings.host, ':') ? "[" + settings.host + "]" : settings.host;
  return absl::StrCat(settings.ssl_cert_file.empty() ? "http://" : "https://", host, ":", port);
}

// A second signal, or a failure, ends the requests that still run.
void Drain(ApiServer& server, StopSignals& stop) {
  const std::jthread draining([&] {
    server.Drain();
    stop.Wake();
  });
  if (stop.failure().ok()) {
    spdlog::info("stopping when the running requests have ended; a second signal ends them now");
    stop.Wait();
  }
  server.Interrupt();
}

// malloc_trim cannot return the free end of a thread's arena, so these keep such ends few and short. It must
// run before any other thread starts.
void LimitIdleHeap() {
  // Left alone, glibc raises its thresholds after a large free, and each end then keeps a vocabulary's worth
  // of pages.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  // Small blocks that wait in fast bins join the end later, without shrinking it.
  mallopt(M_MXFAST, 0);
  // The default is eight a core, and with a thread per connection a model's load soon passes through each.
  mallopt(M_ARENA_MAX, 16);
}

absl::Status Serve(const CommandLine& line) {
  LimitIdleHeap();
  StopSignals stop;
  const ServerSettings& settings = line.settings.server;
  ASSIGN_OR_RETURN(const std::shared_ptr<const ModelBackend> backend, OpenBackend(settings));
  spdlog::info("iskra {} on {}{}", kVersion, backend->device().name,
               line.names_model() ? "" : ", as a router");
  ASSIGN_OR_RETURN(
      const std::unique_ptr<ModelRouter> router,
      ModelRouter::Create(line, backend, [&](const absl::Status& status) { stop.Fail(status); }));
  ASSIGN_OR_RETURN(const std::unique_ptr<ApiServer> server, ApiServer::Start(settings, *router));
  spdlog::info("listening on {}", Address(settings, server->port()));
  router->LoadStartupModels();

  stop.Wait();
  router->Close();
  Drain(*server, stop);
  return stop.failure();
}

}  // namespace

Command ServeCommand() {
  return {.summary = "Serve one model (-m, -hf) or, with neither, route between many.", .run = Serve};
}

}  // namespace iskra
