#include "server/http/origin_policy.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace iskra {
namespace {

// Names that no stranger can point at this machine. Nobody can register them, but for the last: there
// Tailscale alone sets the addresses, to a tailnet's own machines or to its relays.
constexpr std::string_view kPrivateSuffixes[] = {".localhost", ".local",       ".internal", ".home.arpa",
                                                 ".lan",       ".localdomain", ".svc",      ".ts.net"};

std::string Header(const HttpRequest& request, std::string_view name) {
  return absl::AsciiStrToLower(Lookup(request.headers, name).value_or(""));
}

bool HasAny(const HttpRequest& request, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return request.headers.contains(name); });
}

// "host:port" of a URL, an origin or a Host header.
std::string_view Authority(std::string_view url) {
  if (const size_t scheme = url.find("://"); scheme != std::string_view::npos) url.remove_prefix(scheme + 3);
  return url.substr(0, url.find('/'));
}

std::string_view HostName(std::string_view url) {
  const std::string_view authority = Authority(url);
  if (authority.starts_with('[')) return authority.substr(0, authority.find(']') + 1);
  return authority.substr(0, authority.find(':'));
}

bool IsLoopbackName(std::string_view host) {
  return host == "localhost" || host == "127.0.0.1" || host == "[::1]";
}

// A script can change some of these headers, but it cannot take them all away.
bool FromBrowser(const HttpRequest& request) {
  return HasAny(request, {"origin", "referer", "accept-language"}) ||
         absl::StrContains(Header(request, "user-agent"), "gecko");
}

bool IsSameOrigin(const HttpRequest& request, std::string_view page) {
  if (request.headers.contains("sec-fetch-site")) return Header(request, "sec-fetch-site") == "same-origin";
  const std::string_view authority = Authority(page);
  return !authority.empty() &&
         (authority == Header(request, "host") || authority == Header(request, "x-forwarded-host"));
}

// Whether a request without an Origin header may have been caused by a page of another site.
bool MayBeEmbedded(const HttpRequest& request) {
  // Such a page can add no header. "none" is an address that the user typed.
  if (HasAny(request, {"authorization", "x-api-key"}) || Header(request, "sec-fetch-site") == "none")
    return false;
  // Browsers send both Sec-Fetch headers or neither, while Node.js sends this one alone.
  if (!request.headers.contains("sec-fetch-site") &&
      (request.headers.contains("sec-fetch-mode") || !FromBrowser(request))) {
    return false;
  }
  return !IsSameOrigin(request, Header(request, "referer"));
}

}  // namespace

OriginPolicy::OriginPolicy(OriginOptions options) : options_(std::move(options)) {
  for (std::string& origin : options_.origins) {
    origin = absl::AsciiStrToLower(absl::StripSuffix(origin, "/"));
    options_.names.emplace_back(HostName(origin));
  }
  for (std::string& name : options_.names) absl::AsciiStrToLower(&name);
}

bool OriginPolicy::IsListed(std::string_view origin) const {
  return std::ranges::any_of(options_.origins, [&](const std::string& listed) {
    if (listed == "localhost") return IsLoopbackName(HostName(origin));
    return listed == "*" || listed == origin || listed == Authority(origin);
  });
}

bool OriginPolicy::IsOwnName(std::string_view host) const {
  const bool is_address =
      host.starts_with('[') || host.find_first_not_of("0123456789.") == std::string_view::npos;
  // A single label is localhost, a container or a machine on the local network.
  return is_address || !absl::StrContains(host, '.') ||
         std::ranges::any_of(kPrivateSuffixes,
                             [&](std::string_view suffix) { return host.ends_with(suffix); }) ||
         std::ranges::any_of(options_.names,
                             [&](const std::string& name) { return name == host || name == "*"; });
}

// A site can point its own name at this machine. To the browser, its page and this server then share an
// origin.
bool OriginPolicy::MayBeRebound(const HttpRequest& request) const {
  if (options_.has_api_keys || IsOwnName(HostName(Header(request, "host")))) return false;
  // Scripts cannot set this header, and browsers send it to a public name only over HTTPS, where a
  // certificate has shown that the name is ours.
  if (request.headers.contains("sec-fetch-mode")) return false;
  if (FromBrowser(request)) return true;
  // A program has no reason to call a loopback address by a public name, unless it is a proxy.
  return request.loopback && !HasAny(request, {"forwarded", "via", "x-forwarded-for", "x-forwarded-host",
                                               "x-forwarded-proto", "x-real-ip"});
}

absl::Status OriginPolicy::Check(const HttpRequest& request, bool changes_state) const {
  const std::string origin = Header(request, "origin");
  const bool has_origin = request.headers.contains("origin");
  if (has_origin && IsListed(origin)) return absl::OkStatus();
  if (MayBeRebound(request)) {
    return absl::PermissionDeniedError(absl::StrCat("this server is not known as ", Header(request, "host"),
                                                    "; add that name to --cors-origins, or set --api-key"));
  }
  if (has_origin && !IsSameOrigin(request, origin)) {
    return absl::PermissionDeniedError(
        absl::StrCat("pages of the origin ", origin, " may not call this server; --cors-origins allows it"));
  }
  if (!has_origin && changes_state && MayBeEmbedded(request)) {
    return absl::PermissionDeniedError("a browser may make this request only from the server's own page");
  }
  return absl::OkStatus();
}

void OriginPolicy::AddCorsHeaders(const HttpRequest& request, HttpResponse& response) const {
  if (options_.origins.empty()) return;
  response.headers["Vary"] = "Origin";
  const std::optional<std::string_view> origin = Lookup(request.headers, "origin");
  if (!origin || !IsListed(absl::AsciiStrToLower(*origin))) return;
  response.headers["Access-Control-Allow-Origin"] = *origin;
  response.headers["Access-Control-Expose-Headers"] = "Retry-After";
  if (request.method != "OPTIONS") return;
  response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE";
  response.headers["Access-Control-Allow-Headers"] = Header(request, "access-control-request-headers");
  response.headers["Access-Control-Max-Age"] = "600";
}

}  // namespace iskra
