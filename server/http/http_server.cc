#include "server/http/http_server.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "httplib.h"
#include "server/http/client_stream.h"
#include "server/http/connections.h"
#include "server/http/socket.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

using Handled = httplib::Server::HandlerResponse;

// With a client that neither sends nor reads in the middle of a request.
constexpr std::chrono::seconds kPatience{60};
// Above the 5 seconds after which common clients drop an idle connection, so that they close it first.
constexpr std::chrono::seconds kIdleTimeout{30};
constexpr std::chrono::seconds kIdleTimeoutOverLimit{1};
// No route with a body is longer, and httplib matches paths with a recursive regular expression.
constexpr size_t kMaxPostPathBytes = 512;

struct ServerState {
  HttpOptions options;
  Connections connections{options.max_connections};
  std::atomic<size_t> body_bytes = 0;

  std::chrono::seconds patience() const { return std::min(options.timeout, kPatience); }
};

// Whether it is beyond doubt where the request ends and the next one begins.
bool HasPlainFraming(const httplib::Request& request) {
  const size_t lengths = request.get_header_value_count("Content-Length");
  if (lengths + request.get_header_value_count("Transfer-Encoding") != 1) return false;
  if (lengths == 0) return httplib::detail::is_chunked_transfer_encoding(request.headers);
  return httplib::detail::is_numeric(request.get_header_value("Content-Length"));
}

// One request on a connection, from its first byte to the last of its response.
class Exchange final : public HttpClient {
 public:
  Exchange(ServerState& server, int socket, bool within_limit)
      : server_(server), socket_(socket), within_limit_(within_limit) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override {
    server_.body_bytes -= body_bytes_;
    if (admission_ == Admission::kAccepted) server_.connections.EndRequest();
  }

  // Called when the headers have been read, and never if they are malformed.
  void Begin(httplib::Request& request) {
    // Every body is plain bytes, whatever curl calls it, and every reply is sent whole.
    request.headers.erase("Content-Type");
    request.ranges.clear();
    if (absl::EqualsIgnoreCase(request.get_header_value("Content-Encoding"), "identity"))
      request.headers.erase("Content-Encoding");
    // Or httplib takes whatever follows a POST without a length for its body.
    if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
      request.set_header("Content-Length", "0");
    }
    if (!within_limit_) {
      admission_ = Admission::kTooManyConnections;
    } else {
      admission_ = server_.connections.BeginRequest() ? Admission::kAccepted : Admission::kDraining;
    }
    reusable_ = admission_ == Admission::kAccepted && request.version == "HTTP/1.1" &&
                HasPlainFraming(request) &&
                !absl::EqualsIgnoreCase(request.get_header_value("Connection"), "close");
  }

  void Answer(const HttpHandler& handler, const httplib::Request& request,
              const httplib::ContentReader* reader, httplib::Response& response) {
    reader_ = reader;
    declared_bytes_ = request.get_header_value_u64("Content-Length");
    HttpResponse answer = handler(Translate(request));
    reader_ = nullptr;
    answered_ = true;

    response.status = answer.status;
    for (const auto& [name, value] : answer.headers) response.set_header(name, value);
    if (answer.events) {
      Stream(std::move(answer.events), request.version == "HTTP/1.1", response);
    } else if (!answer.content_type.empty()) {
      response.set_content(std::move(answer.body), answer.content_type);
    }
  }

  bool answered() const { return answered_; }
  bool reusable() const { return reusable_; }

  absl::StatusOr<std::string> ReadBody() override {
    const bool reusable = std::exchange(reusable_, false);  // Only if the body can be read.
    std::string body;
    absl::Status status = CheckSize(declared_bytes_);
    if (!status.ok()) return status;
    // A refused body is read to its end all the same: httplib cannot skip the rest of one that has been
    // begun.
    const auto receive = [&](const char* data, size_t size) {
      if (status.ok()) status = Reserve(size);
      if (status.ok()) body.append(data, size);
      return true;
    };
    const bool complete = reader_ == nullptr || (*reader_)(receive);
    RETURN_IF_ERROR(status);
    if (!complete) return absl::InvalidArgumentError("the request body is incomplete or compressed");
    reusable_ = reusable;
    return body;
  }

  absl::Status Check() const override {
    if (PeerHasClosed(socket_)) return absl::CancelledError("the client has disconnected");
    if (server_.connections.interrupted()) return absl::UnavailableError("the server is shutting down");
    return absl::OkStatus();
  }

  bool draining() const override { return server_.connections.draining(); }

 private:
  HttpRequest Translate(const httplib::Request& request) {
    const std::string& address = request.local_addr;
    HttpRequest result{
        .method = request.method,
        .path = request.path,
        .query = {request.params.begin(), request.params.end()},
        .loopback = address.starts_with("127.") || address.starts_with("::ffff:127.") || address == "::1",
        .admission = admission_,
        .client = this};
    for (const auto& [name, value] : request.headers)
      result.headers.emplace(absl::AsciiStrToLower(name), value);
    return result;
  }

  absl::Status CheckSize(size_t bytes) const {
    if (bytes <= server_.options.max_body_bytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the request body exceeds the limit of ", server_.options.max_body_bytes, " bytes"));
  }

  absl::Status Reserve(size_t bytes) {
    body_bytes_ += bytes;
    if ((server_.body_bytes += bytes) > server_.options.max_total_body_bytes) {
      return absl::UnavailableError("the server holds too many large requests; try again shortly");
    }
    return CheckSize(body_bytes_);
  }

  void Stream(EventSource events, bool chunked, httplib::Response& response) {
    events_ = std::move(events);
    const auto provide = [this](size_t /*offset*/, httplib::DataSink& sink) {
      const EventPump pump{
          .socket = socket_,
          .write = [&](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); },
          .patience = server_.patience(),
          .ping_interval = server_.options.ping_interval};
      if (!PumpEvents(std::exchange(events_, nullptr), pump)) return false;
      sink.done();
      return true;
    };
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");  // Or nginx holds the events back.
    if (chunked) {
      response.set_chunked_content_provider("text/event-stream", provide);
    } else {
      response.set_content_provider("text/event-stream", provide);
    }
  }

  ServerState& server_;
  int socket_;
  bool within_limit_;
  Admission admission_ = Admission::kMalformed;
  const httplib::ContentReader* reader_ = nullptr;
  size_t declared_bytes_ = 0;
  size_t body_bytes_ = 0;
  EventSource events_;
  bool answered_ = false;
  bool reusable_ = false;
};

// httplib calls its handlers on the connection's thread, but does not tell them which connection that is.
thread_local Exchange* current_exchange = nullptr;

// httplib's own pool leaves a connection queued behind streams that may run for minutes.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  explicit ThreadPerConnection(Connections& connections) : connections_(connections) {}
  bool enqueue(std::function<void()> serve) override { return connections_.Spawn(std::move(serve)); }
  void shutdown() override { connections_.CloseAll(); }

 private:
  Connections& connections_;
};

// The usual soft limit of 1,024 open files is below our limit on connections.
void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// httplib accepts, parses and writes. The loop over a connection's requests is ours, because only it knows
// the socket, which we need to notice a disconnect, to write without blocking and to cut connections at the
// end.
class Listener final : public HttpServer, private httplib::Server {
 public:
  Listener(const HttpOptions& options, HttpHandler handler)
      : state_{.options = options}, handler_(std::move(handler)) {
    new_task_queue = [this] { return std::make_unique<ThreadPerConnection>(state_.connections).release(); };
    set_tcp_nodelay(true);
    set_keep_alive_timeout(kIdleTimeout);
    set_read_timeout(state_.patience());
    set_write_timeout(state_.patience());
    // How much of a refused body is skipped, so that a client which is still sending gets to read the
    // refusal.
    set_payload_max_length(4 * options.max_body_bytes);
    // The default, SO_REUSEPORT, would let a second server share the port unnoticed.
    set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    RouteEverythingToHandler();
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() override {
    Drain();
    if (tls_ != nullptr) httplib::tls::free_context(tls_);
  }

  absl::Status Listen() {
    RETURN_IF_ERROR(LoadCertificate());
    const HttpOptions& options = state_.options;
    errno = 0;
    port_ = options.port == 0 ? bind_to_any_port(options.host) : options.port;
    if (port_ < 0 || (options.port != 0 && !bind_to_port(options.host, port_))) {
      const bool bind_failed = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
      return absl::UnavailableError(absl::StrCat(
          "cannot listen on ", options.host, " port ", options.port, ": ",
          bind_failed ? std::generic_category().message(errno) : "not an address of this machine"));
    }
    ::listen(svr_sock_, options.max_connections);  // In place of httplib's backlog of 5.
    acceptor_ = std::thread([this] { listen_after_bind(); });
    wait_until_ready();
    return absl::OkStatus();
  }

  int port() const override { return port_; }

  void Drain() override {
    std::call_once(drained_, [&] {
      if (!acceptor_.joinable()) return;
      state_.connections.Drain();
      stop();
      acceptor_.join();
    });
  }

  void Interrupt() override { state_.connections.Interrupt(); }

 private:
  absl::Status LoadCertificate() {
    const HttpOptions& options = state_.options;
    if (options.tls_certificate.empty() && options.tls_key.empty()) return absl::OkStatus();
    tls_ = httplib::tls::create_server_context();
    if (tls_ != nullptr && httplib::tls::set_server_cert_file(tls_, options.tls_certificate.c_str(),
                                                              options.tls_key.c_str(), nullptr)) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use the certificate \"", options.tls_certificate, "\" with the key \"",
                     options.tls_key, "\": ", httplib::tls::error_string(httplib::tls::get_error())));
  }

  void RouteEverythingToHandler() {
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST" && request.path.size() <= kMaxPostPathBytes) return Handled::Unhandled;
      current_exchange->Answer(handler_, request, nullptr, response);
      return Handled::Handled;
    });
    Post("[\\s\\S]*", [this](const httplib::Request& request, httplib::Response& response,
                             const httplib::ContentReader& reader) {
      current_exchange->Answer(handler_, request, &reader, response);
    });
    set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (current_exchange->answered()) return Handled::Unhandled;
      current_exchange->Answer(handler_, request, nullptr, response);
      return Handled::Handled;
    });
    // httplib would close the connection after any refusal, and lose the requests pipelined behind it.
    set_post_routing_handler([](const httplib::Request& /*request*/, httplib::Response& response) {
      response.headers.erase("Connection");
      if (current_exchange->reusable()) return;
      response.headers.erase("Keep-Alive");
      response.set_header("Connection", "close");
    });
    // Ends the connection, in process_and_close_socket.
    set_exception_handler([](const httplib::Request&, httplib::Response&,
                             const std::exception_ptr& exception) { std::rethrow_exception(exception); });
  }

  bool process_and_close_socket(socket_t socket) override {
    const bool within_limit = state_.connections.Add(socket);
    try {
      if (tls_ != nullptr) {
        ServeTls(socket, within_limit);
      } else {
        ServeRequests(socket, nullptr, within_limit);
      }
    } catch (const std::exception& exception) {
      // The text of an exception may quote the request.
      spdlog::error("a request failed with an exception of type {}", typeid(exception).name());
    }
    state_.connections.Remove(socket);
    ::shutdown(socket, SHUT_RDWR);
    close(socket);
    return true;
  }

  void ServeTls(int socket, bool within_limit) {
    const httplib::tls::session_t session = httplib::tls::create_session(tls_, socket);
    if (session == nullptr) return;
    const absl::Cleanup free_session = [&] { httplib::tls::free_session(session); };
    httplib::tls::TlsError error;
    if (!httplib::tls::accept_nonblocking(session, socket, read_timeout_sec_, 0, &error)) return;
    ServeRequests(socket, session, within_limit);
    httplib::tls::shutdown(session, /*graceful=*/false);
  }

  std::unique_ptr<httplib::Stream> OpenStream(int socket, httplib::tls::session_t session) const {
    const time_t patience = state_.patience().count();
    const time_t timeout_ms = std::chrono::milliseconds(state_.options.timeout).count();
    const auto now = std::chrono::steady_clock::now();
    if (session == nullptr) {
      return std::make_unique<httplib::detail::SocketStream>(socket, patience, 0, patience, 0, timeout_ms,
                                                             now);
    }
    return std::make_unique<httplib::detail::SSLSocketStream>(socket, session, patience, 0, patience, 0,
                                                              timeout_ms, now);
  }

  void ServeRequests(int socket, httplib::tls::session_t session, bool within_limit) {
    std::string local_address;
    int local_port = 0;
    httplib::detail::get_local_ip_and_port(socket, local_address, local_port);
    bool closed = false;
    ClientStream stream([&] { return OpenStream(socket, session); });
    while (!closed && stream.AwaitRequest(within_limit ? kIdleTimeout : kIdleTimeoutOverLimit)) {
      Exchange exchange(state_, socket, within_limit);
      current_exchange = &exchange;
      const absl::Cleanup forget = [] { current_exchange = nullptr; };
      const bool sent = process_request(stream, "", 0, local_address, local_port, !within_limit, closed,
                                        [&](httplib::Request& request) { exchange.Begin(request); });
      closed = closed || !sent || !exchange.reusable();
    }
  }

  ServerState state_;
  HttpHandler handler_;
  httplib::tls::ctx_t tls_ = nullptr;
  int port_ = 0;
  std::thread acceptor_;
  std::once_flag drained_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const HttpOptions& options,
                                                              HttpHandler handler) {
  RaiseOpenFileLimit();
  auto listener = std::make_unique<Listener>(options, std::move(handler));
  RETURN_IF_ERROR(listener->Listen());
  return listener;
}

std::string AsReceivedHeader(const std::string& value) { return httplib::decode_path_component(value); }

}  // namespace iskra
