// What the fuzzer can be aimed at. Each takes any bytes, and aborts if a promise of its parser is broken.
#pragma once

#include <string_view>
#include <utility>

namespace iskra {

// The start of a file, which is read as it is and followed by zeros.
void FuzzGguf(std::string_view input);

// A header, the folder's config.json and the first of the data, with a zero byte between each two.
void FuzzSafetensors(std::string_view input);

// Retry-After, and after a zero byte RateLimit.
void FuzzWait(std::string_view input);

void FuzzIni(std::string_view input);

// A template, and after a zero byte its variables as JSON.
void FuzzJinja(std::string_view input);

// Two bytes of options, a template's markers, and after a zero byte the reply.
void FuzzReply(std::string_view input);

// A parameter's name, and after a zero byte a function's schema.
void FuzzToolTypes(std::string_view input);

// A JSON schema, and after a zero byte the picks that steer a text through it.
void FuzzSchema(std::string_view input);

inline std::pair<std::string_view, std::string_view> SplitAtZero(std::string_view input) {
  const size_t zero = input.find('\0');
  return {input.substr(0, zero), zero == std::string_view::npos ? "" : input.substr(zero + 1)};
}

}  // namespace iskra
