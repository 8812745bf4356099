// The numbers that a schema allows, and their spellings in JSON.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace iskra::schema {

// A value is what a JSON reader makes of the text: an integer exactly, and else the nearest double. A long
// double holds both.
class NumberSet {
 public:
  void AtLeast(long double bound, bool exclusive);
  void AtMost(long double bound, bool exclusive);
  // Returns false, and changes nothing, for a step that is not positive or has too many digits.
  bool MultipleOf(long double step);
  void Avoid(long double value) { avoided_values_.push_back(value); }
  void AvoidMultiplesOf(long double step) { avoided_steps_.push_back(step); }

  bool Allows(long double value) const;
  bool empty() const { return !Begins(""); }

  // Whether `text` is the beginning of an allowed number, or all of it.
  bool Begins(const std::string& text) const;
  // The value, if `text` begins an allowed number and is one itself.
  std::optional<long double> Finish(const std::string& text) const;

  // Its members, if they are integers, and at most so many.
  std::optional<std::vector<int64_t>> Integers(int most) const;

 private:
  bool GoesOn(const std::string& text, std::string_view next_bytes) const;
  bool Reaches(long double low, long double high, int sign) const;
  long double FromUnits(long double units) const;

  long double min_ = -INFINITY;
  long double max_ = INFINITY;
  int64_t step_ = 0;  // In units of the last decimal; 0 if there is none.
  int decimals_ = 0;
  std::vector<long double> avoided_values_;
  std::vector<long double> avoided_steps_;
};

}  // namespace iskra::schema
