#include "server/api/routes/embedding_routes.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "server/api/completion/embedding.h"
#include "server/api/completion/option_fields.h"
#include "server/api/completion/prompt.h"
#include "server/api/json/errors.h"
#include "server/api/json/fields.h"
#include "server/api/openai/text_dialect.h"

namespace iskra {
namespace {

constexpr size_t kMaxInputs = 2048;  // As in OpenAI's API.

struct EmbeddingReply {
  std::string model;
  int64_t tokens = 0;
  std::vector<std::string> vectors;  // As JSON text: a tree would take many times the memory.
};

std::string VectorJson(const std::vector<float>& vector, bool base64) {
  if (base64) {
    const std::string_view bytes(reinterpret_cast<const char*>(vector.data()), vector.size() * sizeof(float));
    return absl::StrCat("\"", absl::Base64Escape(bytes), "\"");
  }
  const auto shortest = [](std::string* out, float value) {
    std::array<char, 32> digits;
    out->append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  };
  return absl::StrCat("[", absl::StrJoin(vector, ",", shortest), "]");
}

absl::StatusOr<EmbeddingReply> AnswerEmbeddings(const Call& call) {
  ASSIGN_OR_RETURN(RequestFields fields, ReadFields(call));
  const char* name =
      fields.Find("input") == nullptr && fields.Find("content") != nullptr ? "content" : "input";
  const std::vector<RawPrompt> inputs = ReadPrompts(fields, name, kMaxInputs);
  const std::string encoding = fields.String("encoding_format").value_or("float");
  if (encoding != "float" && encoding != "base64") fields.Fail("encoding_format", "must be float or base64");
  EmbeddingOptions options{.dimensions = fields.Integer("dimensions", 1),
                           .norm = fields.Integer("embd_normalize", -1),
                           .cache = ReadCacheOptions(fields)};
  options.cache.key_digest = call.key_digest;
  const std::string model_name = fields.String("model").value_or("");
  RETURN_IF_ERROR(fields.status());

  const int at_once = std::min<int>(static_cast<int>(inputs.size()), kEmbeddingsAtOnce);
  ASSIGN_OR_RETURN(const ModelLease model, AcquireModel(call, model_name, at_once));
  ASSIGN_OR_RETURN(const auto prompts, TokenizePrompts(inputs, *model, name));
  ASSIGN_OR_RETURN(const auto vectors, Embed(prompts, options, *model, *call.http.client));
  EmbeddingReply reply{model->id};
  for (const std::vector<int32_t>& prompt : prompts) reply.tokens += std::ssize(prompt);
  for (const std::vector<float>& vector : vectors)
    reply.vectors.push_back(VectorJson(vector, encoding == "base64"));
  return reply;
}

std::string EntryList(const EmbeddingReply& reply, std::string_view before_vector,
                      std::string_view after_vector) {
  std::string list = "[";
  for (size_t i = 0; i < reply.vectors.size(); ++i) {
    absl::StrAppend(&list, i == 0 ? "" : ",", R"({"index":)", i, before_vector, reply.vectors[i],
                    after_vector);
  }
  return std::move(list) + "]";
}

}  // namespace

RouteResult PostEmbeddings(const Call& call) {
  ASSIGN_OR_RETURN(const EmbeddingReply reply, AnswerEmbeddings(call));
  const Json usage = {{"prompt_tokens", reply.tokens}, {"total_tokens", reply.tokens}};
  return HttpResponse{
      .content_type = kJsonContentType,
      .body = absl::StrCat(R"({"object":"list","model":)", Serialize(reply.model), R"(,"usage":)",
                           Serialize(usage), R"(,"data":)",
                           EntryList(reply, R"(,"object":"embedding","embedding":)", "}"), "}")};
}

// Each input has a list of vectors, which pooling makes one long.
RouteResult PostLlamaEmbeddings(const Call& call) {
  ASSIGN_OR_RETURN(const EmbeddingReply reply, AnswerEmbeddings(call));
  return HttpResponse{.content_type = kJsonContentType, .body = EntryList(reply, R"(,"embedding":[)", "]}")};
}

}  // namespace iskra
