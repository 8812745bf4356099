#include "server/grammar/token_masks.h"

#include <algorithm>
#include <utility>

#include "server/grammar/grammar.h"

namespace iskra {
namespace {

constexpr size_t kMaxTextMaskBytes = size_t{64} << 20;

}  // namespace

void SetMaskBit(std::span<uint32_t> mask, int32_t token, bool allowed) {
  if (token / 32 >= std::ssize(mask)) return;
  const uint32_t bit = 1U << (token % 32);
  mask[token / 32] = allowed ? mask[token / 32] | bit : mask[token / 32] & ~bit;
}

TokenMasks::TokenMasks(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {
  for (int32_t id = 0; id < tokenizer_.size(); ++id) {
    const std::string_view bytes = ParsedBytes(tokenizer_, id);
    if (!bytes.empty() && !tokenizer_.IsEnd(id)) tokens_.push_back({bytes, id});
  }
  std::ranges::sort(tokens_, {}, &TokenTrie::Token::bytes);
  std::vector<TokenTrie::Token> places = tokens_;
  for (int32_t i = 0; i < std::ssize(places); ++i) places[i].id = i;
  trie_ = TokenTrie(places);
}

void TokenMasks::Allow(const schema::Stacks& stacks, uint64_t scope, std::span<uint32_t> mask) const {
  std::vector<schema::Stacks> path(trie_.longest() + 1);
  const auto walk = [&](const TokenTrie& trie, schema::Stacks start) {
    path[0] = std::move(start);
    trie.Walk(
        [&](int depth, uint8_t byte) {
          schema::Advance(path[depth], byte, path[depth + 1]);
          return !path[depth + 1].empty();
        },
        [&](int32_t place) { SetMaskBit(mask, tokens_[place].id); });
  };
  schema::Stacks others;
  for (const schema::Frame& frame : stacks) {
    const auto* text = frame.rule != nullptr ? std::get_if<schema::Text>(&frame.rule->form) : nullptr;
    if (text == nullptr || text->is_listed) {
      others.push_back(frame);
      continue;
    }
    const std::shared_ptr<const TextMask> known = MaskOf(*text, frame.text, scope);
    for (size_t i = 0; i < std::min(mask.size(), known->inside.size()); ++i) mask[i] |= known->inside[i];
    walk(known->leaving, {frame});
  }
  walk(trie_, std::move(others));
  if (!schema::MayEnd(stacks)) return;
  for (const int32_t token : tokenizer_.end_tokens()) SetMaskBit(mask, token);
}

std::shared_ptr<const TokenMasks::TextMask> TokenMasks::MaskOf(const schema::Text& text,
                                                               schema::TextCursor cursor,
                                                               uint64_t scope) const {
  const schema::Dfa& dfa = text.strings.dfa;
  // With more room than this, the limit bars no token.
  const int room =
      std::min(text.strings.max_length - cursor.length, trie_.longest() + dfa.greatest_distance());
  const uint64_t key = absl::HashOf(scope, dfa.hash(), text.raw_until, cursor.Place(), room);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = text_masks_.find(key); known != text_masks_.end()) return known->second;
  }
  auto mask = std::make_shared<const TextMask>(FindMask(text, cursor));
  const size_t bytes = 4 * mask->inside.size() + mask->leaving.bytes() + sizeof(TextMask);
  const std::scoped_lock lock(mutex_);
  if ((text_mask_bytes_ += bytes) > kMaxTextMaskBytes) {
    text_masks_.clear();
    text_mask_bytes_ = bytes;
  }
  return text_masks_[key] = std::move(mask);
}

TokenMasks::TextMask TokenMasks::FindMask(const schema::Text& text, schema::TextCursor cursor) const {
  struct Place {
    schema::TextCursor cursor;
    bool inside = true;
    bool may_have_left = false;
  };
  std::vector<Place> path(trie_.longest() + 1, {cursor});
  const Place* last = nullptr;
  TextMask mask{std::vector<uint32_t>((tokenizer_.size() + 31) / 32)};
  std::vector<TokenTrie::Token> leaving;
  trie_.Walk(
      [&](int depth, uint8_t byte) {
        Place& place = path[depth + 1] = path[depth];
        place.may_have_left |= place.inside && place.cursor.EndsAt(text, byte);
        place.inside = place.inside && place.cursor.Advance(text, byte);
        last = &place;
        return place.inside || place.may_have_left;
      },
      [&](int32_t place) {
        const auto [bytes, id] = tokens_[place];
        // A control token would end the message in the middle of a JSON string.
        if (!text.raw_until && tokenizer_.IsControl(id)) return;
        last->inside ? SetMaskBit(mask.inside, id) : leaving.push_back({bytes, place});
      });
  mask.leaving = TokenTrie(leaving);
  return mask;
}

}  // namespace iskra
