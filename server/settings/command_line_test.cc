#include "server/settings/command_line.h"

#include <fstream>
#include <map>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/settings/sampling_defaults.h"
#include "server/settings/values.h"

namespace iskra {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Variables = std::map<std::string, std::string>;

absl::StatusOr<CommandLine> Parse(std::string_view text, const Variables& variables = {},
                                  std::span<const Option> own = {}) {
  const std::vector<std::string> arguments = absl::StrSplit(text, ' ', absl::SkipEmpty());
  return ParseCommandLine(arguments, own, [&](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? nullptr : found->second.c_str();
  });
}

std::string ErrorOf(std::string_view text, const Variables& variables = {}) {
  return std::string(Parse(text, variables).status().message());
}

TEST(OptionTable, EverySpellingReachesItsOwnOption) {
  for (const Option& option : AllOptions()) {
    for (std::string_view flag : absl::StrSplit(option.flags, ' ')) {
      const bool negated = absl::ConsumePrefix(&flag, "!");
      const Spelling spelling = StandardOptions().Find(WithoutDashes(flag)).value_or(Spelling{});
      EXPECT_EQ(spelling.option, &option) << flag;
      EXPECT_EQ(spelling.negated, negated) << flag;
    }
    for (const auto& [name, spelling] : VariablesOf(option)) {
      EXPECT_EQ(StandardOptions().Find(name).value_or(Spelling{}).option, &option) << name;
    }
    EXPECT_EQ(option.set == nullptr, option.handling == Handling::kIgnored) << option.flags;
    EXPECT_THAT(OptionsHelp({&option, 1}), HasSubstr(option.key()));
  }
}

TEST(CommandLine, DefaultsToLoopbackAndRouting) {
  const CommandLine line = Parse("").value();
  EXPECT_EQ(line.settings.server.host, "127.0.0.1");
  EXPECT_EQ(line.settings.server.port, 8080);
  EXPECT_FALSE(line.names_model());
}

TEST(CommandLine, ReadsLlamaServerFlags) {
  const CommandLine line = Parse(
                               "-m a.gguf -c 8192 -np -1 -t 3 -ub 256 --top_k=5 -fa -ngl 99 --no-mmap -dev "
                               "CUDA0 -s -1 --no-models-autoload")
                               .value();
  const auto& [server, model] = line.settings;
  EXPECT_EQ(model.model, "a.gguf");
  EXPECT_EQ(model.context, 8192);
  EXPECT_EQ(model.parallel, 0);
  EXPECT_EQ(model.chunk_tokens, 256);
  EXPECT_EQ(model.sampling.top_k, 5);
  EXPECT_EQ(model.seed, std::nullopt);
  EXPECT_EQ(server.device.threads, 3);
  EXPECT_EQ(server.device.kind, DeviceKind::kCuda);
  EXPECT_FALSE(server.models_autoload);
  EXPECT_THAT(line.ignored, ElementsAre("flash-attn", "n-gpu-layers", "mmap"));
  EXPECT_TRUE(line.operands.empty());
  EXPECT_EQ(Parse("--device none -fa on")->settings.server.device.kind, DeviceKind::kCpu);
}

TEST(CommandLine, FlagsOverrideTheEnvironment) {
  const Variables variables = {{"LLAMA_ARG_CTX_SIZE", "1"},     {"LLAMA_ARG_N_PARALLEL", "2"},
                               {"LLAMA_API_KEY", "a, b"},       {"LLAMA_ARG_PORT", ""},
                               {"LLAMA_ARG_MODEL", "old.gguf"}, {"LLAMA_ARG_NO_MODELS_AUTOLOAD", "1"}};
  const auto [server, model] = Parse("-c 7 -hf org/repo", variables).value().settings;
  EXPECT_EQ(model.context, 7);
  EXPECT_EQ(model.parallel, 2);
  EXPECT_EQ(model.model, "");
  EXPECT_THAT(server.api_keys, ElementsAre("a", "b"));
  EXPECT_EQ(server.port, 8080);
  EXPECT_FALSE(server.models_autoload);
}

TEST(CommandLine, OffersAFlagOnlyForATypoOrItsStart) {
  for (const auto& [typed, meant] : {std::pair("--tmep", "--temp"),
                                     {"--modle", "--model"},
                                     {"--ctxsize", "--ctx-size"},
                                     {"--sleep-idle", "--sleep-idle-seconds"},
                                     {"--Top-K", "--top-k"}}) {
    EXPECT_THAT(ErrorOf(typed), testing::EndsWith(std::string("the nearest is ") + meant));
  }
  for (const char* foreign : {"--tensor-parallel-size", "--gpu-memory-utilization", "--max-model-len",
                              "--dtype", "--context-size", "--trust-remote-code", "--foo", "-x", "--"}) {
    EXPECT_THAT(ErrorOf(foreign), testing::EndsWith("'; `iskra --help` lists the flags"));
  }
}

TEST(CommandLine, ErrorsNameTheFlagAndTheCause) {
  EXPECT_EQ(ErrorOf("--ctx-szie 1"), "unknown flag '--ctx-szie'; the nearest is --ctx-size");
  EXPECT_EQ(ErrorOf("-c 32k"), "-c: '32k' is not an integer");
  EXPECT_EQ(ErrorOf("-c"), "-c needs a value: N");
  EXPECT_THAT(ErrorOf("--port 70000"), HasSubstr("the most is 65535"));
  EXPECT_THAT(ErrorOf("--temp nan"), HasSubstr("not a number"));
  EXPECT_THAT(ErrorOf("--chat-template-kwargs [1]"), HasSubstr("not a JSON object"));
  EXPECT_THAT(ErrorOf("--api-key ,"), HasSubstr("no key"));
  EXPECT_THAT(ErrorOf("", {{"LLAMA_ARG_TOP_K", "many"}}), HasSubstr("LLAMA_ARG_TOP_K: 'many'"));
}

TEST(CommandLine, RefusesWhatWouldChangeResultsUnlessNeutral) {
  EXPECT_THAT(ErrorOf("--lora a.gguf"), HasSubstr("--lora: not supported"));
  EXPECT_THAT(ErrorOf("--pooling mean"), HasSubstr("'mean' is not supported"));
  EXPECT_THAT(ErrorOf("--dry-multiplier 0.8"), HasSubstr("--dry-multiplier: not supported"));
  EXPECT_THAT(ErrorOf("--samplers temperature;top_k"), HasSubstr("only this order"));
  EXPECT_EQ(
      ErrorOf("--dry-multiplier 0.00 --typical 1.0 --no-context-shift", {{"LLAMA_ARG_CONTEXT_SHIFT", "1"}}),
      "");
}

TEST(CommandLine, SaysWhenTheCacheIsNotAsAsked) {
  EXPECT_THAT(Parse("-ctk q4_0 -ctv f32")->notices,
              ElementsAre(HasSubstr("q4_0 is served as q8_0, which is more"),
                          HasSubstr("f16, which is less precise")));
  const CommandLine line = Parse("-ctk fp8 -ctv q8_0").value();
  EXPECT_TRUE(line.notices.empty());
  EXPECT_EQ(line.settings.model.cache_types(), (CacheTypes{CacheType::kFp8, CacheType::kInt8}));
}

TEST(CommandLine, TheLaterOfAGrammarAndASchemaCounts) {
  const ModelSettings model = Parse("--grammar x -j {}")->settings.model;
  EXPECT_EQ(model.grammar, "");
  EXPECT_EQ(model.json_schema, "{}");
  EXPECT_THAT(ErrorOf("-j [1]"), HasSubstr("not a JSON object"));
  EXPECT_THAT(ErrorOf("--grammar-file /missing.gbnf"), HasSubstr("/missing.gbnf"));
  EXPECT_THAT(ErrorOf(R"(-j {"a":1,})"), HasSubstr("line 1, column 8"));
  const std::string empty = testing::TempDir() + "/empty.gbnf";
  std::ofstream(empty).close();
  EXPECT_THAT(ErrorOf("--grammar-file " + empty), HasSubstr("the file is empty"));
}

TEST(CommandLine, ASubcommandsOptionsHideTheServers) {
  int tokens = 0;
  const Option own[] = {{"--generate -n", "", "N", "", Integer(Into(tokens), 1)}};
  const CommandLine line = Parse("-n 5 file -c 9", {}, own).value();
  EXPECT_EQ(tokens, 5);
  EXPECT_EQ(line.settings.model.n_predict, -1);
  EXPECT_EQ(line.settings.model.context, 9);
  EXPECT_THAT(line.operands, ElementsAre("file"));
}

TEST(CommandLine, ListedArgumentsHoldNoSecret) {
  EXPECT_THAT(ToArguments(Parse("--api-key a -hft b --no-cache-prompt -c 5")->flags),
              ElementsAre("--no-cache-prompt", "--ctx-size", "5"));
}

TEST(Sampling, SettingsComeBeforeTheFileAndTheFileBeforeTheDefault) {
  const SamplingParams params = ResolveSampling({.temperature = 0}, {.temperature = 0.6F, .top_k = 20});
  EXPECT_EQ(params.temperature, 0);
  EXPECT_EQ(params.top_k, 20);
  EXPECT_EQ(params.top_p, 0.95F);
  EXPECT_EQ(ResolveSampling({.samplers = {"top_k", "temperature"}}, {}).min_p, 0);
}

}  // namespace
}  // namespace iskra
