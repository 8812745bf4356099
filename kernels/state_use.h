// How one sequence's rows in a step use the recurrent states.
#pragma once

#include <cstdint>

namespace iskra {

// A state sums up a sequence's tokens through some position, in every recurrent layer. Tentative rows, which
// are the drafts of speculative decoding, leave it as it is: only their inputs are noted with it, and the
// next step takes in those that were accepted.
//
// No state is written by one sequence and read or written by another in the same step.
struct StateUse {
  int32_t from = -1;          // The state to start from, which may be `to`; -1 for none, at position 0.
  int32_t to = -1;            // Gets the state after the last row that is not tentative.
  int32_t kept = 0;           // Accepted rows of the step that wrote `from`, which come before these rows.
  int32_t tentative = 0;      // Trailing rows that may be withdrawn. At least one row is not.
  int32_t snapshot = -1;      // If not -1, this state gets a copy as of `snapshot_rows` rows,
  int32_t snapshot_rows = 0;  // from 1 - kept to the number that are not tentative.
};

}  // namespace iskra
