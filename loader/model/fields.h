// Typed access to a model's settings, whether GGUF metadata or a JSON file holds them.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/files/gguf_metadata.h"

namespace iskra {

// The first failure sticks and the getter returns a harmless value, so a reader checks status() once, at its
// end. A null counts as absent, and a getter without a fallback demands its key.
class Fields {
 public:
  using List = std::vector<std::string>;  // Only numbers, GGUF's flags as 0 and 1, and JSON's strings are
                                          // kept; an object is an empty list.
  using Value = std::variant<std::monostate, bool, double, std::string, List>;

  static constexpr int kMaxSize = 1 << 24;

  // The keys that start with `prefix`, which is then left out of them but not out of messages.
  static Fields FromGguf(const GgufMetadata& metadata, std::string_view prefix);
  // A member of an object is "object.member", two levels deep. Those of `promoted` replace top-level keys
  // instead.
  static absl::StatusOr<Fields> FromJsonFile(const std::filesystem::path& path,
                                             const std::string& promoted = "");

  bool Has(std::string_view key) const;
  bool IsNull(std::string_view key) const { return values_.contains(key) && !Has(key); }
  bool Holds(std::string_view key, const Value& value) const {
    return Has(key) && values_.find(key)->second == value;
  }
  bool HasAnyUnder(std::string_view prefix) const;
  // The first that is present, or else the last.
  std::string_view FirstOf(std::initializer_list<std::string_view> keys) const;

  int Integer(std::string_view key, int least, int most, std::optional<int> fallback = {});
  int Size(std::string_view key, std::optional<int> fallback = {}) {
    return Integer(key, 1, kMaxSize, fallback);
  }
  double Number(std::string_view key, double least, double most, std::optional<double> fallback = {});
  double Positive(std::string_view key, std::optional<double> fallback = {}) {
    return Number(key, 1e-30, 1e30, fallback);
  }
  bool Flag(std::string_view key, bool fallback);
  std::string Text(std::string_view key, std::optional<std::string> fallback = {});
  List Strings(std::string_view key);
  std::vector<double> Numbers(std::string_view key);  // A lone number counts as a list of one.

  // Refuses `key` unless it is absent or has the neutral value. `feature` is what it asks for.
  void RefuseUnless(std::string_view key, const Value& neutral, std::string_view feature);
  // The same, for a key that nothing has read or ignored.
  void RefuseIfUnread(std::string_view key, const Value& neutral, std::string_view feature) {
    if (!read_.contains(key)) RefuseUnless(key, neutral, feature);
  }
  // Refuses any key under `prefix` that was neither read nor ignored, as it might change results.
  void RefuseUnread(std::string_view prefix);
  void Ignore(std::string_view key) { read_.emplace(key); }

  // "PATH: 'KEY' is VALUE" and then `rest`.
  void Fail(std::string_view key, std::string_view rest);
  void Fail(const absl::Status& status) { status_.Update(status); }

  const std::filesystem::path& path() const { return path_; }
  const absl::Status& status() const { return status_; }

 private:
  template <typename T>
  std::optional<T> Get(std::string_view key, std::optional<T> fallback, std::string_view kind);

  std::filesystem::path path_;
  std::string prefix_;
  std::map<std::string, Value, std::less<>> values_;
  std::set<std::string, std::less<>> read_;
  absl::Status status_;
};

}  // namespace iskra
