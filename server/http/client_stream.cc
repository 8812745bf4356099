#include "server/http/client_stream.h"

#include <algorithm>

#include "server/http/socket.h"

namespace iskra {
namespace {

// As much as httplib's plain stream buffers. What a TLS session has decrypted outlasts the stream.
constexpr size_t kReadAheadBytes = 4096;

// Some clients end a body with a line break, which RFC 9112 asks a server to skip.
constexpr int kMostBlankReads = 4;

}  // namespace

bool ClientStream::AwaitRequest(std::chrono::milliseconds idle) {
  for (int reads = 0; reads <= kMostBlankReads; ++reads) {
    position_ = ahead_.find_first_not_of("\r\n", position_);
    if (has_ahead()) {
      stream_ = open_();
      return true;
    }
    if (!stream_->is_readable()) {
      if (!WaitUntilReadable(socket(), idle)) return false;
      stream_ = open_();
    }
    if (!ReadAhead()) return false;
  }
  return false;
}

ssize_t ClientStream::read(char* data, size_t size) {
  if (!has_ahead()) return stream_->read(data, size);
  const size_t copied = ahead_.copy(data, size, position_);
  position_ += copied;
  return static_cast<ssize_t>(copied);
}

bool ClientStream::ReadAhead() {
  ahead_.resize(kReadAheadBytes);
  ahead_.resize(std::max<ssize_t>(stream_->read(ahead_.data(), ahead_.size()), 0));
  position_ = 0;
  return has_ahead();
}

}  // namespace iskra
