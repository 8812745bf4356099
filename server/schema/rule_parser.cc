#include "server/schema/rule_parser.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "server/grammar/work_budget.h"

namespace iskra::schema {
namespace {

using Parent = std::shared_ptr<const Frame>;

constexpr int kEndOfText = 256;
constexpr size_t kMaxStacks = 1 << 14;
constexpr int kMaxFrames = 4096;  // A level of JSON takes up to three.

// Room for indentation, but not for a model that would write spaces without end.
constexpr int kMaxSpaces = 32;

bool IsOneOf(int byte, std::string_view bytes) {
  return byte != kEndOfText && bytes.contains(static_cast<char>(byte));
}

uint64_t Identity(const Frame& frame) {
  return absl::HashOf(frame.parent ? frame.parent->id : 0, frame.rule, frame.position, frame.digest,
                      frame.text.Place(), frame.number, frame.member, frame.head, frame.marked);
}

Parent Share(Frame frame) {
  if (frame.depth > kMaxFrames) throw std::length_error("the text is nested too deeply");
  frame.id = Identity(frame);
  return std::make_shared<const Frame>(std::move(frame));
}

// Each of these adds the stacks that follow to `out`.
void Enter(const Rule* rule, const Parent& parent, Stacks& out);
void Return(const Parent& parent, Digest digest, bool forced, Stacks& out);

void ContinueSequence(Frame frame, const Sequence& sequence, bool forced, Stacks& out) {
  if (frame.position == std::ssize(sequence.parts)) return Return(frame.parent, frame.digest, forced, out);
  const Rule* part = sequence.parts[frame.position++];
  Enter(part, Share(std::move(frame)), out);
}

bool HasHead(const Frame& frame, Digest head) {
  return frame.heads && std::ranges::binary_search(*frame.heads, head);
}

// Calls `visit` with each member that may come next and leaves a way to finish the list, and with the
// position after it, until that returns true.
bool AnyNextMember(const Frame& frame, const List& list,
                   absl::FunctionRef<bool(const List::Member&, int)> visit) {
  const int listed = static_cast<int>(list.listed.size());
  const auto fits = [&](const List::Member& member, int position, int64_t most_after) {
    Spend();
    const int marked = frame.marked + member.marked;
    const int64_t members = frame.members + 1;
    return members + std::max(list.required_from[position], list.min_marked - marked) <= list.max &&
           members + most_after >= list.min && marked <= list.max_marked &&
           !(member.digest && HasHead(frame, *member.digest)) && visit(member, position);
  };
  for (int i = frame.position; i < listed; ++i) {
    if (fits(list.listed[i], i + 1, int64_t{listed} - i - 1 + list.most_others)) return true;
    if (list.listed[i].required || !list.is_object) return false;
  }
  return std::ranges::any_of(list.others, [&](const List::Member& member) {
    return fits(member, listed, list.most_others - int64_t{1});
  });
}

void BeginMembers(const Frame& frame, const List& list, Stacks& out) {
  AnyNextMember(frame, list, [&](const List::Member& member, int position) {
    Frame next = frame;
    next.position = position;
    next.member = &member;
    Enter(member.head, Share(std::move(next)), out);
    return false;
  });
}

// At the start, and after each member.
void ContinueList(Frame frame, const List& list, Stacks& out) {
  if (list.required_from[frame.position] == 0 && frame.members >= list.min && frame.marked >= list.min_marked)
    Return(frame.parent, AddToDigest(frame.digest, list.is_object), false, out);
  if (frame.members == 0) return BeginMembers(frame, list, out);
  if (AnyNextMember(frame, list, [](const auto&...) { return true; }))
    Enter(list.separator, Share(std::move(frame)), out);
}

void ReturnToList(Frame frame, const List& list, Digest digest, bool forced, Stacks& out) {
  if (frame.member == nullptr) return BeginMembers(frame, list, out);
  if (frame.head) {
    const Digest member = AddToDigest(*frame.head, digest);
    frame.digest = list.is_object ? frame.digest + member : AddToDigest(frame.digest, member);
    frame.member = nullptr;
    frame.head.reset();
    return ContinueList(std::move(frame), list, out);
  }
  frame.head = digest;
  if (!HasHead(frame, digest)) {
    ++frame.members;
    frame.marked += frame.member->marked;
    if (list.unique) {
      std::vector<Digest> heads = frame.heads ? *frame.heads : std::vector<Digest>();
      heads.insert(std::ranges::lower_bound(heads, digest), digest);
      frame.heads = std::make_shared<const std::vector<Digest>>(std::move(heads));
    }
  } else if (!list.is_object || !forced) {  // A key again is valid, and better than a dead end.
    return;
  }
  const Rule* tail = frame.member->tail;
  Enter(tail, Share(std::move(frame)), out);
}

void Enter(const Rule* rule, const Parent& parent, Stacks& out) {
  Spend();
  if (const auto* choice = std::get_if<Choice>(&rule->form)) {
    for (const Rule* option : choice->options) Enter(option, parent, out);
    return;
  }
  Frame frame{.rule = rule, .parent = parent, .depth = parent ? parent->depth + 1 : 0};
  if (const auto* sequence = std::get_if<Sequence>(&rule->form))
    return ContinueSequence(std::move(frame), *sequence, false, out);
  if (const auto* list = std::get_if<List>(&rule->form)) return ContinueList(std::move(frame), *list, out);
  if (const auto* literal = std::get_if<Literal>(&rule->form); literal != nullptr && literal->bytes.empty())
    return Return(parent, literal->digest, false, out);
  if (std::holds_alternative<Text>(rule->form)) frame.digest = kEmptyStringDigest;
  if (out.size() > kMaxStacks) throw std::length_error("the text has too many readings");
  out.push_back(std::move(frame));
}

// A rule has ended. With `forced` it could not have gone on.
void Return(const Parent& parent, Digest digest, bool forced, Stacks& out) {
  if (parent == nullptr) return out.push_back({});
  Frame frame = *parent;
  if (const auto* list = std::get_if<List>(&frame.rule->form))
    return ReturnToList(std::move(frame), *list, digest, forced, out);
  frame.digest += digest;
  ContinueSequence(std::move(frame), std::get<Sequence>(parent->rule->form), forced, out);
}

void Step(const Frame& frame, int byte, Stacks& out);

// The rule has ended before `byte`.
void Pass(const Frame& frame, Digest digest, int byte, Stacks& out) {
  Stacks following;
  Return(frame.parent, digest, false, following);
  for (const Frame& next : following) Step(next, byte, out);
}

void StepText(const Frame& frame, const Text& text, int byte, Stacks& out) {
  const StringSet& strings = text.strings;
  const int next = byte == kEndOfText && text.raw_until ? static_cast<uint8_t>(*text.raw_until) : byte;
  if (frame.text.EndsAt(text, next) && frame.text.length >= strings.min_length) {
    const bool forced =
        frame.text.length == strings.max_length || strings.dfa.states()[frame.text.state].edges.empty();
    text.raw_until ? Pass(frame, frame.digest, byte, out) : Return(frame.parent, frame.digest, forced, out);
  }
  TextCursor cursor = frame.text;
  if (byte == kEndOfText || !cursor.Advance(text, byte)) return;
  Frame& after = out.emplace_back(frame);
  after.text = cursor;
  if (cursor.length > frame.text.length) after.digest = AddToDigest(frame.digest, cursor.bits);
}

void Step(const Frame& frame, int byte, Stacks& out) {
  if (frame.rule == nullptr) {
    if (byte == kEndOfText) out.push_back(frame);
  } else if (const auto* literal = std::get_if<Literal>(&frame.rule->form)) {
    if (static_cast<uint8_t>(literal->bytes[frame.position]) != byte) return;
    if (frame.position + 1 == std::ssize(literal->bytes))
      return Return(frame.parent, literal->digest, false, out);
    ++out.emplace_back(frame).position;
  } else if (const auto* text = std::get_if<Text>(&frame.rule->form)) {
    StepText(frame, *text, byte, out);
  } else if (const auto* numbers = std::get_if<NumberSet>(&frame.rule->form)) {
    if (IsOneOf(byte, "0123456789.-+eE")) {
      std::string longer = frame.number + static_cast<char>(byte);
      if (numbers->Begins(longer)) out.emplace_back(frame).number = std::move(longer);
    } else if (byte == kEndOfText || IsOneOf(byte, ",]}< \t\r\n")) {
      if (const auto value = numbers->Finish(frame.number)) Pass(frame, NumberDigest(*value), byte, out);
    }
  } else if (IsOneOf(byte, " \t\r\n")) {
    if (frame.position < kMaxSpaces) ++out.emplace_back(frame).position;
  } else if (IsOneOf(byte, "\"{}[],:-0123456789tfn")) {
    Pass(frame, 0, byte, out);
  }
}

}  // namespace

Stacks StartStacks(const Rules& rules) {
  Stacks stacks;
  Enter(rules.root, nullptr, stacks);
  return stacks;
}

void Advance(const Stacks& before, uint8_t byte, Stacks& after) {
  after.clear();
  for (const Frame& frame : before) {
    Spend();
    Step(frame, byte, after);
  }
  if (after.size() < 2) return;
  absl::flat_hash_set<uint64_t> seen;
  std::erase_if(after, [&](const Frame& frame) { return !seen.insert(Identity(frame)).second; });
}

Stacks Advance(Stacks stacks, std::string_view bytes) {
  Stacks after;
  for (const char byte : bytes) {
    Advance(stacks, byte, after);
    stacks.swap(after);
  }
  return stacks;
}

bool MayEnd(const Stacks& stacks) {
  Stacks ends;
  for (const Frame& frame : stacks) Step(frame, kEndOfText, ends);
  return !ends.empty();
}

}  // namespace iskra::schema
