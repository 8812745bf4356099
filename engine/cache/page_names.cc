#include "engine/cache/page_names.h"

#include <algorithm>
#include <atomic>
#include <string>

#include "absl/log/check.h"
#include "engine/api/options.h"
#include "openssl/sha.h"

namespace iskra {
namespace {

// Leads what is hashed, so that no choice of bytes for one kind gives a name of another.
enum class Named : char { kSharedScope, kPrivateScope, kPage };

PageName Digest(Named kind, std::initializer_list<std::span<const std::byte>> parts) {
  std::string message(1, static_cast<char>(kind));
  for (const std::span<const std::byte> part : parts)
    message.append(reinterpret_cast<const char*>(part.data()), part.size());
  PageName name;
  CHECK(SHA256(reinterpret_cast<const uint8_t*>(message.data()), message.size(), name.data()) != nullptr);
  return name;
}

}  // namespace

CacheScope CacheScope::Shared(std::string_view bytes) {
  return {Digest(Named::kSharedScope, {std::as_bytes(std::span(bytes))})};
}

CacheScope CacheScope::Private(int tokens) {
  static std::atomic<uint64_t> count = 0;
  const uint64_t number = count++;
  return {Digest(Named::kPrivateScope, {std::as_bytes(std::span(&number, 1))}), tokens};
}

PageName CacheScope::NameAfter(std::span<const PageName> earlier, std::span<const int32_t> tokens) const {
  return Digest(Named::kPage, {std::as_bytes(std::span(earlier.empty() ? root : earlier.back())),
                               std::as_bytes(tokens.subspan(kPageTokens * earlier.size(), kPageTokens))});
}

NamedPrompt::NamedPrompt(const CacheScope& its_scope, std::span<const int32_t> tokens, int reusable_tokens)
    : scope(its_scope), length(static_cast<int>(tokens.size())) {
  const int pages = std::min(length, scope.indexed_tokens) / kPageTokens;
  while (std::ssize(names) < pages) names.push_back(scope.NameAfter(names, tokens));
  reusable_pages = std::min(pages, reusable_tokens / kPageTokens);
}

}  // namespace iskra
