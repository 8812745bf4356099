// scripted_server FOLDER --host HOST --port PORT
//
// The API over one model, "tiny", with the template FOLDER/template. It writes each prompt to FOLDER/prompt
// and its ids to FOLDER/tokens, and replies with FOLDER/reply. Where there is a FOLDER/reply-N, request N
// gets that instead and leaves FOLDER/prompt-N. A reply that the request's token masks forbid ends with an
// error.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "server/api/api_server.h"
#include "server/api/fake_router.h"

namespace iskra {
namespace {

// Has the control tokens of every family.
Tokenizer FamiliesTokenizer() {
  TokenizerSpec spec = TestTokenizerSpec();
  for (const char* text :
       {"<|python_tag|>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]", "<|start|>",
        "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>", "｜DSML｜",
        "<|tool_call>", "<tool_call|>", "<|\"|>", "<|channel>", "<channel|>"}) {
    spec.tokens.push_back({text, TokenKind::kControl});
  }
  return Tokenizer::FromSpec(spec).value();
}

class FileEngine final : public Engine {
 public:
  FileEngine(std::filesystem::path folder, Tokenizer tokenizer)
      : folder_(std::move(folder)), tokenizer_(std::move(tokenizer)) {}

  absl::StatusOr<std::shared_ptr<Generation>> Submit(GenerationRequest request) override {
    std::string turn = absl::StrCat("-", requests_++);
    if (!std::filesystem::exists(folder_ / ("reply" + turn))) turn.clear();
    std::ofstream(folder_ / ("prompt" + turn)) << tokenizer_.Decode(request.prompt);
    std::ofstream(folder_ / "tokens") << absl::StrJoin(request.prompt, " ");
    ASSIGN_OR_RETURN(const std::string reply, ReadTextFile(folder_ / ("reply" + turn)));
    std::vector<int32_t> tokens = tokenizer_.Encode(reply, {.parse_special = true});
    tokens.push_back(*tokenizer_.eos());
    auto generation = std::make_shared<Generation>(request.choices);
    for (int choice = 0; choice < request.choices; ++choice) {
      generation->Push(Play(request, tokens, choice, *generation));
    }
    return generation;
  }

  EngineStats stats() const override { return {}; }

 private:
  static constexpr size_t kDrafts = 3;

  std::vector<uint32_t> Mask(TokenConstraint* constraint, std::span<const int32_t> drafts) const {
    std::vector<uint32_t> mask(tokenizer_.size() / 32 + 1);
    if (constraint == nullptr || !constraint->FillMask(drafts, mask)) std::ranges::fill(mask, ~0U);
    return mask;
  }

  // Also drafts right and wrong tokens at each position: the masks must foresee the former and forget both.
  FinishEvent Play(const GenerationRequest& request, std::span<const int32_t> tokens, int choice,
                   Generation& generation) const {
    const auto constraint = request.make_constraint ? request.make_constraint() : nullptr;
    std::vector<std::vector<uint32_t>> foreseen;
    for (size_t i = 0; i < std::min<size_t>(tokens.size(), request.max_tokens); ++i) {
      const int32_t token = tokens[i];
      const std::vector<uint32_t> mask = Mask(constraint.get(), {});
      if ((mask[token / 32] >> (token % 32) & 1) == 0) {
        return {choice, FinishReason::kError, absl::InternalError("the masks forbid the scripted reply")};
      }
      if (i >= kDrafts) CHECK(mask == foreseen[i - kDrafts]);
      foreseen.push_back(
          Mask(constraint.get(), tokens.subspan(i).first(std::min(kDrafts, tokens.size() - i))));
      Mask(constraint.get(), {{token, static_cast<int32_t>(i * 37 % (tokenizer_.size() + 2)), token}});
      if (constraint) constraint->Accept(token);
      generation.Push(TokenEvent{.choice = choice, .token = token});
      if (tokenizer_.IsEnd(token)) return {choice, FinishReason::kStopToken};
    }
    return {choice, FinishReason::kLength};
  }

  std::filesystem::path folder_;
  Tokenizer tokenizer_;
  std::atomic<int> requests_ = 0;
};

void Serve(const std::filesystem::path& folder, const char* host, int port) {
  std::signal(SIGPIPE, SIG_IGN);
  FakeRouter router;
  ServedModel& model = *router.model;
  model.tokenizer = std::make_shared<Tokenizer>(FamiliesTokenizer());
  model.chat_template = std::make_shared<ChatTemplate>(
      ChatTemplate::Parse(ReadTextFile(folder / "template").value(), {{"bos_token", ""}, {"eos_token", ""}})
          .value());
  model.engine_options.context = 1 << 20;
  FileEngine engine(folder, *model.tokenizer);
  model.engine = &engine;
  router.all_settings.server.host = host;
  router.all_settings.server.port = port;
  const auto server = ApiServer::Start(router.all_settings.server, router).value();
  pause();
}

}  // namespace
}  // namespace iskra

int main(int argc, char** argv) {
  CHECK_EQ(argc, 6);
  iskra::Serve(argv[1], argv[3], std::stoi(argv[5]));
}
