// JSON as the API reads and writes it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace iskra {

// Ordered, because a template shows the model a tool's parameters in the client's order.
using Json = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonDepth = 128;
inline constexpr size_t kMaxJsonValues = 4'000'000;

// Takes time and memory in proportion to `text`. Of a repeated key the last value counts, and half a
// surrogate pair is U+FFFD.
absl::StatusOr<Json> ParseJsonObject(std::string_view text, std::string_view subject = "the request body");

// Bytes that are not UTF-8 become U+FFFD.
std::string Serialize(const Json& value);

// "data: VALUE", as one server-sent event.
std::string DataEvent(const Json& value);

// Whether `bytes` can be a JSON string as they are.
bool IsUtf8(std::string_view bytes);

// A token's bytes as a list of numbers, for those that are only part of a character.
Json ByteList(std::string_view bytes);

}  // namespace iskra
