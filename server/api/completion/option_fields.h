// The request fields that all dialects share: sampling, length, stopping and format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/completion/completion_request.h"
#include "server/api/json/fields.h"

namespace iskra {

// Also refuses the fields of other servers that would change the result and that we lack.
GenerationOptions ReadGenerationOptions(RequestFields& fields);

CacheOptions ReadCacheOptions(RequestFields& fields);

std::vector<std::string> ReadStopStrings(RequestFields& fields, std::string_view name);

std::optional<TextOrToken> AsTextOrToken(const Json& value);

}  // namespace iskra
