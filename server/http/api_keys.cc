#include "server/http/api_keys.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "openssl/crypto.h"
#include "openssl/sha.h"
#include "server/http/http_server.h"

namespace iskra {
namespace {

std::string Digest(std::string_view key) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(), reinterpret_cast<uint8_t*>(digest.data()));
  return digest;
}

std::string_view WithoutScheme(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (absl::StartsWithIgnoreCase(authorization, kScheme)) authorization.remove_prefix(kScheme.size());
  return absl::StripAsciiWhitespace(authorization);
}

}  // namespace

ApiKeys::ApiKeys(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) digests_.push_back(Digest(AsReceivedHeader(key)));
}

bool ApiKeys::Contains(std::string_view key) const {
  const auto presented = Digest(key);
  int matches = 0;
  for (const auto& digest : digests_) {
    matches += static_cast<int>(CRYPTO_memcmp(digest.data(), presented.data(), digest.size()) == 0);
  }
  return matches > 0 && !key.empty();
}

absl::StatusOr<std::string> ApiKeys::Check(const HttpRequest& request) const {
  if (digests_.empty()) return std::string();
  const std::string_view bearer = WithoutScheme(Lookup(request.headers, "authorization").value_or(""));
  const std::string_view plain = Lookup(request.headers, "x-api-key").value_or("");
  if (Contains(bearer)) return Digest(bearer);
  if (Contains(plain)) return Digest(plain);
  return absl::UnauthenticatedError(bearer.empty() && plain.empty()
                                        ? "an API key is needed, in the Authorization or X-Api-Key header"
                                        : "Invalid API Key");
}

}  // namespace iskra
