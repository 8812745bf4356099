// A connection's bytes, request by request.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "httplib.h"

namespace iskra {

// Each request needs one of httplib's streams for itself, as their deadline is fixed. But they read ahead, so
// this one carries the start of a pipelined request over from one to the next.
class ClientStream final : public httplib::Stream {
 public:
  using Opener = std::function<std::unique_ptr<httplib::Stream>()>;

  explicit ClientStream(Opener open) : open_(std::move(open)), stream_(open_()) {}

  // False if the client has closed, or has sent nothing for `idle`.
  bool AwaitRequest(std::chrono::milliseconds idle);

  ssize_t read(char* data, size_t size) override;
  bool is_readable() const override { return has_ahead() || stream_->is_readable(); }
  bool wait_readable() const override { return is_readable() || stream_->wait_readable(); }

  ssize_t write(const char* data, size_t size) override { return stream_->write(data, size); }
  bool wait_writable() const override { return stream_->wait_writable(); }
  bool is_peer_alive() const override { return stream_->is_peer_alive(); }
  void get_remote_ip_and_port(std::string& ip, int& port) const override {
    stream_->get_remote_ip_and_port(ip, port);
  }
  void get_local_ip_and_port(std::string& ip, int& port) const override {
    stream_->get_local_ip_and_port(ip, port);
  }
  socket_t socket() const override { return stream_->socket(); }
  time_t duration() const override { return stream_->duration(); }

 private:
  bool has_ahead() const { return position_ < ahead_.size(); }
  bool ReadAhead();

  Opener open_;
  std::unique_ptr<httplib::Stream> stream_;
  std::string ahead_;  // Comes before all that stream_ gives.
  size_t position_ = 0;
};

}  // namespace iskra
