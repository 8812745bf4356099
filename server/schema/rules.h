// A grammar of JSON and of the markers around it. Beyond a context-free one, it counts and tells values
// apart.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/hash/hash.h"
#include "server/schema/number_set.h"
#include "server/schema/text/regex_dfa.h"

namespace iskra::schema {

struct Rule;

// What a rule matches has a digest, which is the same for equal JSON values. That of punctuation is 0.
using Digest = uint64_t;

inline constexpr Digest kEmptyStringDigest = 1;
inline Digest AddToDigest(Digest digest, uint64_t part) { return absl::HashOf(digest, part); }
inline Digest NumberDigest(long double value) { return absl::HashOf(value); }

struct Literal {
  std::string bytes;
  Digest digest = 0;
};

// Optional whitespace, before a JSON value or punctuation.
struct Spaces {};

// The rest of a JSON string after its opening quotation mark, or raw text.
struct Text {
  StringSet strings;              // Settled.
  std::optional<char> raw_until;  // The first byte of what follows raw text.
  bool is_listed = false;         // One of a few strings, in which printable ASCII needs no \u.
};

struct Sequence {
  std::vector<const Rule*> parts;
};

struct Choice {
  std::vector<const Rule*> options;
};

// The members of an object or an array, and what stands between them.
struct List {
  struct Member {
    const Rule* head = nullptr;  // A key or an item.
    const Rule* tail = nullptr;  // The rest of the member.
    bool required = false;
    bool marked = false;
    std::optional<Digest> digest;  // Of the head, if it has only one.
  };

  bool is_object = false;
  std::vector<Member> listed;  // In order. An object may skip them, and an array may only end early.
  std::vector<Member> others;  // Any number after those.
  const Rule* separator = nullptr;
  bool unique = false;  // The heads differ.
  int min = 0;
  int max = kUnlimited;
  int min_marked = 0;  // Of the members with that flag.
  int max_marked = kUnlimited;

  // Set by Rules::Prune.
  int most_others = 0;
  std::vector<int> required_from;  // How many, from each listed member and from the end.
};

using RuleForm = std::variant<Literal, Spaces, Text, NumberSet, Sequence, Choice, List>;

struct Rule {
  RuleForm form;
};

// Owns rules, which may refer to each other in cycles, but never without a byte between.
class Rules {
 public:
  Rule* Add(RuleForm form);
  const Rule* Bytes(std::string_view bytes) { return Add(Literal{std::string(bytes)}); }
  const Rule* Join(std::vector<const Rule*> parts) { return Add(Sequence{std::move(parts)}); }

  // Lets these rules refer to those of `other`.
  void Borrow(std::shared_ptr<const Rules> other) { borrowed_.push_back(std::move(other)); }

  // Removes the options and members that no text can finish, and returns whether some text matches `root`.
  // Rules with a List need it before they are used, and before they refer to borrowed ones.
  bool Prune();

  int64_t bytes() const { return bytes_; }

  const Rule* root = nullptr;

 private:
  std::deque<Rule> rules_;
  std::vector<std::shared_ptr<const Rules>> borrowed_;
  int64_t bytes_ = 0;
};

}  // namespace iskra::schema
