// The string formats that JSON Schema defines.
#pragma once

#include <string_view>

#include "server/schema/text/regex_dfa.h"

namespace iskra::schema {

// The usual spellings of a format, which all validators accept. Null for a name that the standard does not
// define, and that therefore asserts nothing.
const StringSet* FormatStrings(std::string_view name);

}  // namespace iskra::schema
