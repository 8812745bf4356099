#include "server/schema/number_set.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "absl/strings/ascii.h"
#include "server/grammar/work_budget.h"

namespace iskra::schema {
namespace {

constexpr size_t kMaxDigits = 80;  // Before the point, and after it.
constexpr size_t kMaxExponentDigits = 3;
constexpr int kMaxStepDecimals = 9;
constexpr long double kMaxUnits = 0x1p52L;  // Up to here a double tells multiples from other numbers.
constexpr int kCandidates = 12;             // Multiples to try, of which most may be avoided.
constexpr std::string_view kDigits = "0123456789";

long double PowerOfTen(int exponent) { return exponent == 0 ? 1 : 10 * PowerOfTen(exponent - 1); }

// NaN if it is too large or too small for a double.
long double ValueOf(const std::string& text) {
  if (text.find_first_of(".eE") == std::string::npos) return std::strtold(text.c_str(), nullptr);
  double value = NAN;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

// Past 64 bits a bound has been rounded to a double, perhaps outwards.
long double Inwards(long double bound, bool exclusive, double direction) {
  if (std::abs(bound) >= 0x1p64L) return std::nextafter(static_cast<double>(bound), direction);
  return exclusive ? std::nextafter(bound, static_cast<long double>(direction)) : bound;
}

}  // namespace

void NumberSet::AtLeast(long double bound, bool exclusive) {
  min_ = std::max(min_, Inwards(bound, exclusive, INFINITY));
}

void NumberSet::AtMost(long double bound, bool exclusive) {
  max_ = std::min(max_, Inwards(bound, exclusive, -INFINITY));
}

bool NumberSet::MultipleOf(long double step) {
  for (int decimals = decimals_; decimals <= kMaxStepDecimals && step > 0; ++decimals) {
    const long double scale = PowerOfTen(decimals);
    const long double units = std::round(step * scale);
    const long double before = std::max(step_ * PowerOfTen(decimals - decimals_), 1.0L);
    if (units * before > kMaxUnits) break;
    if (static_cast<double>(units) / static_cast<double>(scale) != step) continue;
    step_ = std::lcm(static_cast<int64_t>(units), static_cast<int64_t>(before));
    for (decimals_ = decimals; decimals_ > 0 && step_ % 10 == 0; --decimals_) step_ /= 10;
    if (step != 1) {
      AtLeast(-kMaxUnits / scale, false);
      AtMost(kMaxUnits / scale, false);
    }
    return true;
  }
  return false;
}

long double NumberSet::FromUnits(long double units) const {
  return decimals_ == 0 ? units : static_cast<double>(units) / static_cast<double>(PowerOfTen(decimals_));
}

bool NumberSet::Allows(long double value) const {
  Spend();
  const long double units = std::round(value * PowerOfTen(decimals_));
  return value >= min_ && value <= max_ &&
         (step_ == 0 || (FromUnits(units) == value && std::fmod(units, step_) == 0)) &&
         !std::ranges::contains(avoided_values_, value) &&
         std::ranges::none_of(avoided_steps_, [&](long double step) { return std::fmod(value, step) == 0; });
}

// Whether it has a number with this sign and a magnitude from `low` to `high`.
bool NumberSet::Reaches(long double low, long double high, int sign) const {
  low = std::max(low, sign > 0 ? min_ : -max_);
  high = std::min(high, sign > 0 ? max_ : -min_);
  const auto fits = [&](long double value) { return value >= low && value <= high && Allows(sign * value); };
  if (low > high) return false;
  if (step_ == 0) {
    const auto near = static_cast<double>(low);
    return fits(std::ceil(low)) || fits(near) || fits(std::nextafter(near, INFINITY)) ||
           fits(static_cast<double>(std::midpoint(low, high)));
  }
  const long double first = std::floor(low * PowerOfTen(decimals_) / step_);
  for (int i = 0; i < kCandidates + std::ssize(avoided_values_); ++i) {
    if (fits(FromUnits((first + i) * step_))) return true;
  }
  return false;
}

bool NumberSet::GoesOn(const std::string& text, std::string_view next_bytes) const {
  return std::ranges::any_of(next_bytes, [&](char next) { return Begins(text + next); });
}

bool NumberSet::Begins(const std::string& text) const {
  const int sign = text.starts_with('-') ? -1 : 1;
  std::string_view rest = std::string_view(text).substr(sign < 0);
  if (sign < 0 && min_ >= 0) return false;
  if (rest.empty()) return GoesOn(text, text.empty() ? "0123456789-" : kDigits);
  const auto take = [&](std::string_view bytes, size_t most = std::string::npos) {
    const std::string_view taken = rest.substr(0, std::min(rest.find_first_not_of(bytes), most));
    rest.remove_prefix(taken.size());
    return std::string(taken);
  };
  const std::string whole = take(kDigits, rest[0] == '0' ? 1 : kMaxDigits);
  const bool point = !take(".", 1).empty();
  const size_t decimals = step_ == 0 ? kMaxDigits : decimals_;
  const std::string fraction = point ? take(kDigits, decimals) : "";
  if (whole.empty() || (point && decimals == 0)) return false;

  if (step_ == 0 && (!point || !fraction.empty()) && !take("eE", 1).empty()) {
    const bool has_sign = !take("+-", 1).empty();
    const bool has_digits = !take(kDigits, kMaxExponentDigits).empty();
    return rest.empty() && (Finish(text) || GoesOn(text, has_sign || has_digits ? kDigits : "0123456789-"));
  }
  if (!rest.empty()) return false;

  const std::string nines =
      decimals == 0 ? "" : "." + fraction + std::string(decimals - fraction.size(), '9');
  if (point) return Reaches(ValueOf(whole + "." + fraction + "0"), ValueOf(whole + nines), sign);
  for (size_t more = 0; more <= (whole == "0" ? 0 : kMaxDigits - whole.size()); ++more) {
    const long double low = ValueOf(whole + std::string(more, '0'));
    if (low > (sign > 0 ? max_ : -min_)) break;
    if (Reaches(low, std::max(low, ValueOf(whole + std::string(more, '9') + nines)), sign)) return true;
  }
  return false;
}

std::optional<long double> NumberSet::Finish(const std::string& text) const {
  if (text.empty() || !absl::ascii_isdigit(text.back())) return std::nullopt;
  const long double value = ValueOf(text);
  return Allows(value) ? std::optional(value) : std::nullopt;
}

std::optional<std::vector<int64_t>> NumberSet::Integers(int most) const {
  if (step_ == 0 || decimals_ > 0 || min_ < -kMaxUnits || max_ > kMaxUnits || (max_ - min_) / step_ >= most)
    return std::nullopt;
  std::vector<int64_t> integers;
  for (long double value = std::floor(min_ / step_) * step_; value <= max_; value += step_) {
    if (Allows(value)) integers.push_back(static_cast<int64_t>(value));
  }
  return integers;
}

}  // namespace iskra::schema
