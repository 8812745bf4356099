#include "server/api/routes/web_routes.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/web/web_files.h"

namespace iskra {
namespace {

// Without a Trusted Types policy, no string can become markup or script.
constexpr const char* kSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

std::string MediaType(std::string_view name) {
  if (name.ends_with(".woff2")) return "font/woff2";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml; charset=utf-8" : "text/html; charset=utf-8";
}

RouteResult FileResponse(const Call& call, std::string_view name) {
  if (!call.router.settings().server.webui) return absl::NotFoundError("--no-webui has turned the page off");
  const std::span<const WebFile> files = WebFiles();
  const auto file = std::ranges::find(files, name, &WebFile::name);
  if (file == files.end()) return absl::NotFoundError("the page has no such file");
  HttpResponse response{.content_type = MediaType(name),
                        .headers = {{"Content-Security-Policy", kSecurityPolicy},
                                    // A browser would else look up the hosts of a reply's links unasked.
                                    {"X-DNS-Prefetch-Control", "off"},
                                    {"Cache-Control", "no-cache"},
                                    {"ETag", std::string(file->etag)}}};
  if (Lookup(call.http.headers, "if-none-match").value_or("").contains(file->etag)) {
    response.status = 304;
  } else {
    response.body = file->content;
  }
  return response;
}

}  // namespace

RouteResult GetPage(const Call& call) {
  const std::string& path = call.http.path;
  if (path.ends_with('/')) return FileResponse(call, "index.html");
  // The page's links are relative, and so is this one: a proxy may have taken off a prefix of its own.
  return HttpResponse{.status = 302,
                      .headers = {{"Location", absl::StrCat("./", path.substr(path.rfind('/') + 1), "/")}}};
}

RouteResult GetPageFile(const Call& call) { return FileResponse(call, call.path_rest); }

}  // namespace iskra
