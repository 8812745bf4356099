// The request fields that prescribe the form of an answer.
#pragma once

#include <string_view>

#include "server/api/completion/completion_request.h"
#include "server/api/json/fields.h"

namespace iskra {

// From response_format, json_schema or grammar.
OutputFormat ReadOutputFormat(RequestFields& fields);

// The JSON schema in the field `name`, or null.
Json ReadSchema(RequestFields& fields, std::string_view name);

Json AnyObjectSchema();

}  // namespace iskra
