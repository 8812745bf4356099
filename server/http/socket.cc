#include "server/http/socket.h"

#include <poll.h>

#include <cerrno>
#include <cstddef>
#include <string>

namespace iskra {
namespace {

using Clock = std::chrono::steady_clock;

// A socket that polls as writable takes this much without blocking.
constexpr size_t kWriteBytes = 8 << 10;
constexpr size_t kMaxBacklogBytes = 64 << 20;
constexpr int kClosed = POLLRDHUP | POLLHUP | POLLERR | POLLNVAL;

int Poll(int socket, int events, std::chrono::milliseconds timeout) {
  pollfd entry{.fd = socket, .events = static_cast<int16_t>(events | POLLRDHUP)};
  while (poll(&entry, 1, static_cast<int>(timeout.count())) < 0) {
    if (errno != EINTR) return POLLERR;
  }
  return entry.revents;
}

// Sends as much of `backlog` after `sent` as the socket takes, waiting up to `wait` for room. False if it
// closed.
bool Flush(const EventPump& pump, std::string_view backlog, size_t& sent, std::chrono::milliseconds wait) {
  do {
    const int state = Poll(pump.socket, POLLOUT, wait);
    if ((state & kClosed) != 0) return false;
    if ((state & POLLOUT) == 0 || sent == backlog.size()) break;
    const std::string_view piece = backlog.substr(sent, kWriteBytes);
    if (!pump.write(piece)) return false;
    sent += piece.size();
  } while (sent < backlog.size());
  return true;
}

}  // namespace

bool PeerHasClosed(int socket) { return (Poll(socket, 0, {}) & kClosed) != 0; }

bool WaitUntilReadable(int socket, std::chrono::milliseconds timeout) {
  return Poll(socket, POLLIN, timeout) != 0;
}

bool PumpEvents(EventSource source, const EventPump& pump) {
  std::string backlog;
  size_t sent = 0;
  Clock::time_point last_write = Clock::now();
  Clock::time_point last_progress = last_write;  // When something was written or nothing had to be.
  while (source || !backlog.empty()) {
    if (source && !source(backlog)) source = nullptr;
    const Clock::time_point now = Clock::now();
    const bool quiet = pump.ping_interval.count() > 0 && now - last_write >= pump.ping_interval;
    if (quiet && backlog.empty()) backlog = kPingComment;

    const size_t sent_before = sent;
    if (!Flush(pump, backlog, sent, source ? std::chrono::milliseconds(0) : kClientCheckInterval))
      return false;
    if (sent > sent_before) last_write = now;
    if (sent > sent_before || backlog.empty()) last_progress = now;
    if (now - last_progress > pump.patience || backlog.size() - sent > kMaxBacklogBytes) return false;
    if (2 * sent >= backlog.size()) {  // Moving the rest no sooner keeps the work linear.
      backlog.erase(0, sent);
      sent = 0;
    }
  }
  return true;
}

}  // namespace iskra
