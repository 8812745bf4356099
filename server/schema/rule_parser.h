// Follows a text through rules, byte by byte, with one stack for each way to read it so far. Stacks share
// their lower frames and never change, so going back costs nothing.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/schema/rules.h"
#include "server/schema/text_cursor.h"

namespace iskra::schema {

// A rule that is under way. The top frame of a stack is of a rule that reads bytes itself.
struct Frame {
  const Rule* rule = nullptr;  // Null after the root's end.
  std::shared_ptr<const Frame> parent;
  uint64_t id = 0;  // Of a parent: equal for equal stacks.
  int depth = 0;
  int position = 0;  // Bytes, parts or listed members.
  Digest digest = 0;

  TextCursor text;
  std::string number;

  // In a list:
  const List::Member* member = nullptr;
  std::optional<Digest> head;  // Once the member's has been read.
  int members = 0;
  int marked = 0;
  std::shared_ptr<const std::vector<Digest>> heads;  // In order of their values.
};

using Stacks = std::vector<Frame>;

// These throw where a text has too many readings or is nested too deeply, and report to a WorkBudget.
Stacks StartStacks(const Rules& rules);

// Sets `after`, which is empty if `byte` may not come next.
void Advance(const Stacks& before, uint8_t byte, Stacks& after);
Stacks Advance(Stacks stacks, std::string_view bytes);

bool MayEnd(const Stacks& stacks);

}  // namespace iskra::schema
