#include "loader/hub/hub_client.h"

#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "httplib.h"
#include "loader/files/file.h"
#include "loader/hub/retry_after.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

constexpr int kMaxRedirects = 10;
constexpr std::chrono::milliseconds kPollInterval{50};

// The hub counts requests in windows of five minutes.
constexpr absl::Duration kLongestWait = absl::Minutes(15);
constexpr int kMostWaits = 10;
constexpr std::string_view kWaitPayload = "iskra/wait";

// Ends a request from another thread. httplib's own stop() waits for a connection attempt to time out.
class Interrupter {
 public:
  Interrupter() = default;
  Interrupter(const Interrupter&) = delete;
  Interrupter& operator=(const Interrupter&) = delete;
  ~Interrupter() { Watch(-1); }

  // Keeps a duplicate, whose number cannot pass to another file when httplib closes the socket.
  void Watch(int socket) {
    const std::scoped_lock lock(mutex_);
    if (socket_ >= 0) close(socket_);
    socket_ = socket < 0 ? -1 : fcntl(socket, F_DUPFD_CLOEXEC, 0);
  }

  void Interrupt() {
    const std::scoped_lock lock(mutex_);
    if (socket_ >= 0) shutdown(socket_, SHUT_RDWR);
  }

 private:
  std::mutex mutex_;
  int socket_ = -1;
};

std::pair<std::string, std::string> UserAndPassword(const Url& url) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(url.credentials, absl::MaxSplits(':', 1));
  return {httplib::decode_uri_component(parts.first), httplib::decode_uri_component(parts.second)};
}

absl::Status UseProxy(const HubOptions& options, const Url& url, httplib::Client& client,
                      httplib::Headers& headers) {
  const std::string& address = url.https ? options.https_proxy : options.http_proxy;
  if (address.empty() || BypassesProxy(url, options.no_proxy)) return absl::OkStatus();
  const absl::StatusOr<Url> proxy =
      Url::Parse(address.find("://") == std::string::npos ? "http://" + address : address);
  if (!proxy.ok() || proxy->https) {
    return absl::InvalidArgumentError(
        absl::StrCat(url.https ? "https_proxy" : "http_proxy",
                     " (or all_proxy) must look like http://[user:password@]host:port"));
  }
  client.set_proxy(proxy->host, proxy->port);
  if (proxy->credentials.empty()) return absl::OkStatus();
  const auto [user, password] = UserAndPassword(*proxy);
  client.set_proxy_basic_auth(user, password);
  // Without a header in its place, httplib would repeat the proxy's password inside the tunnel.
  if (url.https) headers.emplace("Proxy-Authorization", "none");
  return absl::OkStatus();
}

void UseCertificates(const HubOptions& options, httplib::Client& client) {
  client.set_ca_cert_path(options.certificate_file, options.certificate_folder);
  // httplib reads the folder only if there is no file.
  if (auto* context = static_cast<SSL_CTX*>(client.tls_context());
      context != nullptr && !options.certificate_folder.empty()) {
    SSL_CTX_load_verify_dir(context, options.certificate_folder.c_str());
  }
}

absl::Status ConnectionError(const Url& url, httplib::Error error) {
  const std::string message = absl::StrCat(url.Origin(), ": ", httplib::to_string(error));
  if (error == httplib::Error::SSLServerVerification ||
      error == httplib::Error::SSLServerHostnameVerification || error == httplib::Error::SSLLoadingCerts) {
    return absl::FailedPreconditionError(message + "; SSL_CERT_FILE names the certificates to trust");
  }
  return absl::UnavailableError(message);
}

absl::Status PassingError(const std::string& message, const httplib::Response& reply) {
  std::string quotas;
  for (auto [header, end] = reply.headers.equal_range("RateLimit"); header != end; ++header)
    absl::StrAppend(&quotas, header->second, ",");
  const absl::Time now = ParseHttpDate(reply.get_header_value("Date")).value_or(absl::Now());
  const std::optional<absl::Duration> wait = AskedWait(reply.get_header_value("Retry-After"), quotas, now);
  if (!wait) return absl::UnavailableError(message);
  const std::string duration = absl::FormatDuration(absl::Ceil(*wait, absl::Seconds(1)));
  const std::string asked = absl::StrCat(message, " and asks to wait ", duration);
  if (*wait > kLongestWait) return absl::ResourceExhaustedError(asked + "; try again then");
  absl::Status status = absl::UnavailableError(asked);
  status.SetPayload(kWaitPayload, absl::Cord(duration));
  return status;
}

std::optional<std::chrono::milliseconds> WaitOfError(const absl::Status& status) {
  absl::Duration wait;
  const auto payload = status.GetPayload(kWaitPayload);
  if (!payload || !absl::ParseDuration(std::string(*payload), &wait)) return std::nullopt;
  return absl::ToChronoMilliseconds(wait);
}

absl::Status ReplyError(const Url& url, const httplib::Response& reply) {
  std::string message = absl::StrCat(url.Origin(), " answered HTTP ", reply.status);
  if (reply.has_header("X-Error-Message"))
    absl::StrAppend(&message, " ", Quoted(reply.get_header_value("X-Error-Message")));
  if (reply.status == 401 || reply.status == 403) {
    return absl::PermissionDeniedError(
        message +
        ": the repository does not exist, or it is private or gated and needs an HF_TOKEN with access");
  }
  if (reply.status == 404) return absl::NotFoundError(message + ": no such repository or file");
  const bool passing = reply.status == 408 || reply.status == 429 || reply.status >= 500;
  return passing ? PassingError(message, reply) : absl::FailedPreconditionError(message);
}

// Where in the file the body starts, or -1 if the reply does not carry the file.
int64_t BodyPosition(const httplib::Response& reply) {
  if (reply.status == 200) return 0;
  const std::string range = reply.get_header_value("Content-Range");  // "bytes 100-199/200".
  int64_t first = 0;
  const bool valid = absl::SimpleAtoi(absl::StripPrefix(range.substr(0, range.find('-')), "bytes "), &first);
  return reply.status == 206 && valid ? first : -1;
}

std::string NextPage(const httplib::Response& reply) {
  const std::string links = reply.get_header_value("Link");  // <address>; rel="next", ...
  const size_t end = links.find(">; rel=\"next\"");
  const size_t begin = links.rfind('<', end);
  if (end == std::string::npos || begin == std::string::npos) return "";
  // httplib has decoded the header, and a plus in a base64 cursor must not become a space.
  return absl::StrReplaceAll(links.substr(begin + 1, end - begin - 1), {{"+", "%2B"}});
}

// One request. Gives the head of a reply that is either a redirect or has been received in full.
absl::StatusOr<httplib::Response> Exchange(const HubOptions& options, const Url& endpoint, const Url& url,
                                           const HubRequest& request, Interrupter& interrupter) {
  httplib::Client client(url.Origin());
  client.set_socket_options([&](int socket) { interrupter.Watch(socket); });
  client.set_connection_timeout(request.patience);
  client.set_read_timeout(request.patience);
  client.set_path_encode(false);
  UseCertificates(options, client);
  httplib::Headers headers = {{"User-Agent", "iskra"}, {"Accept-Encoding", "identity"}};
  RETURN_IF_ERROR(UseProxy(options, url, client, headers));
  const std::string last = request.until > 0 ? absl::StrCat(request.until - 1) : "";
  if (request.from > 0 || !last.empty())
    headers.emplace("Range", absl::StrCat("bytes=", request.from, "-", last));
  // As headers, because httplib would also put a client's own login into its plain CONNECT to a proxy.
  if (url.Origin() == endpoint.Origin() && !endpoint.credentials.empty()) {
    const auto [user, password] = UserAndPassword(endpoint);
    headers.insert(httplib::make_basic_authentication_header(user, password));
  } else if (url.Origin() == endpoint.Origin() && !options.token.empty()) {
    headers.emplace("Authorization", "Bearer " + options.token);
  }

  httplib::Response head;
  int64_t position = -1;
  absl::Status received;
  const httplib::Result result = client.Get(
      url.target, headers,
      [&](const httplib::Response& reply) {
        head.status = reply.status;
        head.headers = reply.headers;
        position = BodyPosition(reply);
        return position >= 0;
      },
      [&](const char* data, size_t size) {
        received = request.receive(position, {data, size});
        position += static_cast<int64_t>(size);
        return received.ok();
      });
  RETURN_IF_ERROR(received);
  if (head.status / 100 == 3 && head.has_header("Location")) return head;
  if (position < 0 && head.status > 0) return ReplyError(url, head);
  if (!result) return ConnectionError(url, result.error());
  if (position < 0) return ReplyError(url, *result);  // A proxy's refusal does not pass through the handler.
  return head;
}

// Redirects are followed here, since each host has its own login, proxy and certificate check.
absl::StatusOr<HubReply> Follow(const HubOptions& options, const Url& endpoint, const HubRequest& request,
                                Interrupter& interrupter) {
  sigset_t broken_pipe;  // OpenSSL raises it when it writes to a closed socket.
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  Url url = request.url;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (endpoint.https && !url.https) {
      return absl::FailedPreconditionError(absl::StrCat("refusing to leave HTTPS for ", url.Origin()));
    }
    ASSIGN_OR_RETURN(const httplib::Response head, Exchange(options, endpoint, url, request, interrupter));
    if (head.status / 100 != 3) return HubReply{NextPage(head)};
    ASSIGN_OR_RETURN(url, url.Resolve(head.get_header_value("Location")));
  }
  return absl::FailedPreconditionError(absl::StrCat(url.Origin(), ": too many redirects"));
}

}  // namespace

absl::StatusOr<HubClient> HubClient::Create(const HubOptions& options, std::function<bool()> cancelled) {
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "the Hugging Face token holds a space or a character that is not ASCII");
  }
  HubClient client;
  client.options_ = options;
  ASSIGN_OR_RETURN(client.endpoint_, InFile("HF_ENDPOINT", Url::Parse(options.endpoint)));
  client.cancelled_ = std::move(cancelled);
  return client;
}

Url HubClient::At(std::string_view path, std::string_view query) const {
  Url url = endpoint_;
  const std::string encoded =
      absl::StrJoin(absl::StrSplit(path, '/'), "/", [](std::string* out, std::string_view part) {
        out->append(httplib::encode_uri_component(std::string(part)));
      });
  url.target = absl::StrCat(absl::StripSuffix(url.target, "/"), "/", encoded, query);
  return url;
}

absl::StatusOr<HubReply> HubClient::Get(const HubRequest& request) const {
  absl::Status cancelled = CheckCancelled();
  RETURN_IF_ERROR(cancelled);
  Interrupter interrupter;
  std::future<absl::StatusOr<HubReply>> reply =
      std::async(std::launch::async, [&] { return Follow(options_, endpoint_, request, interrupter); });
  while (reply.wait_for(kPollInterval) != std::future_status::ready) {
    cancelled.Update(CheckCancelled());
    if (!cancelled.ok()) interrupter.Interrupt();
  }
  RETURN_IF_ERROR(cancelled);
  return reply.get();
}

absl::Status HubClient::CheckCancelled() const {
  return cancelled_ && cancelled_() ? absl::CancelledError("the download was cancelled") : absl::OkStatus();
}

absl::Status HubClient::Sleep(std::chrono::milliseconds duration) const {
  for (; duration.count() > 0; duration -= kPollInterval) {
    RETURN_IF_ERROR(CheckCancelled());
    std::this_thread::sleep_for(std::min(duration, kPollInterval));
  }
  return absl::OkStatus();
}

absl::Status HubClient::Retry(int tries, const std::function<absl::Status(bool& advanced)>& attempt) const {
  for (int failures = 0, waits = 0;;) {
    bool advanced = false;
    absl::Status status = attempt(advanced);
    const std::optional<std::chrono::milliseconds> wait = tries > 1 ? WaitOfError(status) : std::nullopt;
    if (advanced) failures = waits = 0;
    ++(wait ? waits : failures);
    if (!absl::IsUnavailable(status) || failures >= tries || waits > kMostWaits) return status;
    spdlog::warn("{}; trying again", status.message());
    // The server has rounded its wait to whole seconds.
    RETURN_IF_ERROR(
        Sleep(wait ? *wait + options_.retry_delay : options_.retry_delay * (1 << (failures - 1))));
  }
}

}  // namespace iskra
