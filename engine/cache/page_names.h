// A page's name is a SHA-256 digest of everything that made it. Each name covers the one before, and the
// first covers the scope, so equal names mean equal prefixes within one scope.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

namespace iskra {

using PageName = std::array<uint8_t, 32>;

// Whose pages a sequence can find, and who can find its own.
struct CacheScope {
  // The same for all who give these bytes.
  static CacheScope Shared(std::string_view bytes);
  // Unlike any other. Only the first `tokens` of a sequence are indexed.
  static CacheScope Private(int tokens);

  // Of the page that follows the `earlier` ones. `tokens` are the sequence's, at least through that page.
  PageName NameAfter(std::span<const PageName> earlier, std::span<const int32_t> tokens) const;

  PageName root{};
  int indexed_tokens = std::numeric_limits<int>::max();
};

// A prompt as the cache sees it. It is hashed once, however long it waits.
struct NamedPrompt {
  // What the cache had at the last look, in pages. The next look starts from there.
  struct Found {
    int pages = 0;
    int resumable = 0;  // Of those.
    int in_use = 0;     // Of those.
  };

  // Only the first `reusable_tokens` may come from the cache.
  NamedPrompt(const CacheScope& its_scope, std::span<const int32_t> tokens, int reusable_tokens);

  std::span<const PageName> reusable_names() const { return std::span(names).first(reusable_pages); }

  CacheScope scope;
  int length = 0;
  std::vector<PageName> names;  // Of the full pages that will be indexed.
  int reusable_pages = 0;
  Found found;
};

}  // namespace iskra
