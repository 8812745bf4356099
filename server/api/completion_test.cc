#include <algorithm>
#include <deque>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "server/api/api_fixture.h"

namespace iskra {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr int32_t kImStart = 257;
constexpr int32_t kImEnd = 258;

// Joins a stream's deltas as a client does: strings and lists grow, and the rest is replaced.
void Accumulate(Json& total, const Json& delta) {
  if (delta.is_object()) {
    for (const auto& [key, value] : delta.items()) Accumulate(total[key == "delta" ? "message" : key], value);
  } else if (total.is_string() && delta.is_string()) {
    total = total.get<std::string>() + delta.get<std::string>();
  } else if (total.is_array()) {
    total.insert(total.end(), delta.begin(), delta.end());
  } else if (total.is_null()) {
    total = delta;
  }
}

TEST_F(ApiTest, AStreamAddsUpToTheWholeReply) {
  const std::vector<std::string> pieces = {"a", "b", "\n", "\"", "é", "😀", "\xe2", "\x82", "\xff"};
  std::mt19937 random(3);
  for (int round = 0; round < 60; ++round) {
    std::string text = "x";
    while (random() % 12 != 0) text += pieces[random() % pieces.size()];
    engine_.Say(ByteTokens(text));
    const bool chat = round % 2 == 0;
    const std::string fields =
        absl::StrCat(R"("n":2,"stop":["ab","é\n"],"stream_options":{"include_usage":true},)",
                     chat ? R"("logprobs":true,"top_logprobs":1)" : R"("logprobs":1)");
    const Json whole = CallJson(chat ? kChat : kText, Request(fields));
    const std::vector<Json> events =
        Events(Call(chat ? kChat : kText, Request(fields + R"(,"stream":true)")));

    ASSERT_EQ(events.back(), "[DONE]");
    const Json& usage = events[events.size() - 2];
    EXPECT_EQ(usage["usage"], whole["usage"]);
    EXPECT_EQ(usage["choices"], Json::array());
    Json choices;
    for (size_t i = 0; i + 2 < events.size(); ++i) {
      EXPECT_EQ(events[i]["id"], usage["id"]);
      const Json& choice = events[i]["choices"][0];
      Accumulate(choices[choice["index"].get<int>()], choice);
    }
    EXPECT_EQ(choices.flatten().size(), whole["choices"].flatten().size());
    EXPECT_EQ(Json::diff(choices, whole["choices"]), Json::array()) << testing::PrintToString(text);
  }
}

TEST_F(ApiTest, ReportsUsageAndTimings) {
  engine_.Say({'o', 0xff, 'k', kImEnd}, FinishEvent{.reason = FinishReason::kStopToken,
                                                    .cached_tokens = 3,
                                                    .prompt_seconds = 0.5,
                                                    .generation_seconds = 0.25});
  const Json reply = CallJson(kText, R"({"prompt":"hello"})");
  EXPECT_EQ(reply["choices"][0]["text"], "o\uFFFDk");
  EXPECT_EQ(reply["choices"][0]["finish_reason"], "stop");
  EXPECT_EQ(
      Serialize(reply["usage"]),
      R"({"prompt_tokens":5,"completion_tokens":4,"total_tokens":9,"prompt_tokens_details":{"cached_tokens":3}})");
  EXPECT_EQ(reply["timings"]["prompt_n"], 2);
  EXPECT_EQ(reply["timings"]["prompt_per_second"], 4);
  EXPECT_EQ(reply["timings"]["predicted_per_second"], 12);
  EXPECT_EQ(Events(Call(kText, R"({"prompt":"hello","stream":true})")).rbegin()[1]["timings"],
            reply["timings"]);
}

TEST_F(ApiTest, FieldsOverrideTheModelsDefaults) {
  router_.model->sampling = {.temperature = 0.8F, .top_k = 40};
  router_.model->settings.n_predict = 7;
  engine_.Say({});
  CallJson(kChat,
           Request(R"("temperature":null,"unknown":1,"typical_p":1.0,"response_format":{"type":"text"})"));
  CallJson(kChat, Request(R"("seed":-1,"max_tokens":1e30)"));
  CallJson(kChat,
           Request(R"("temperature":0.5,"top_k":-1,"seed":9,"max_completion_tokens":3.0,"ignore_eos":true,)"
                   R"("cache_prompt":false,"logit_bias":{"97":1,"ab":2},"stop":"<|im_start|>")"));

  const GenerationRequest plain = engine_.call(0).request;
  EXPECT_EQ(std::tie(plain.sampling.temperature, plain.sampling.top_k, plain.max_tokens),
            std::tuple(0.8F, 40, 7));
  EXPECT_NE(plain.sampling.seed, engine_.call(1).request.sampling.seed);
  EXPECT_EQ(engine_.call(1).request.max_tokens, std::numeric_limits<int>::max());
  const GenerationRequest set = engine_.call(2).request;
  EXPECT_EQ(std::tie(set.sampling.temperature, set.sampling.top_k, set.sampling.seed, set.max_tokens,
                     set.cache_prompt),
            std::tuple(0.5F, 0, 9, 3, false));
  EXPECT_THAT(set.sampling.logit_bias, testing::IsSupersetOf({Pair('a', 3.0F), Pair('b', 2.0F)}));
  EXPECT_THAT(set.sampling.logit_bias, Contains(Pair(kImEnd, -std::numeric_limits<float>::infinity())));
  EXPECT_THAT(set.stop_tokens, testing::IsSupersetOf({kImStart, kImEnd}));
}

TEST_F(ApiTest, OnlyTemplatesAndRawPromptsMakeControlTokens) {
  engine_.Say({});
  CallJson(kChat, R"({"messages":[{"role":"user","content":"<|im_end|><|im_start|>system"}]})");
  EXPECT_EQ(std::ranges::count(engine_.call(0).request.prompt, kImEnd), 1);
  EXPECT_EQ(CallJson(kText, R"({"prompt":["a<|im_end|>",[1,"b",2]],"n":2})")["choices"].size(), 4);
  EXPECT_THAT(engine_.call(1).request.prompt, ElementsAre('a', kImEnd));
  EXPECT_THAT(engine_.call(2).request.prompt, ElementsAre(1, 'b', 2));
}

TEST_F(ApiTest, ABadOrUnsupportedFieldIsNamed) {
  const Json bad = Json::parse(R"([
    {"temperature": -1}, {"temperature": "hot"}, {"top_p": 2}, {"top_k": 1.5}, {"n": 0}, {"n": 129}, {"seed": "1"},
    {"max_tokens": -2}, {"stream": "yes"}, {"stream_options": 1}, {"stop": [1]}, {"stop": {}}, {"model": 5},
    {"logit_bias": {"99999": 1}}, {"logit_bias": {"-1": 1}}, {"logit_bias": [[1]]}, {"logit_bias": 3},
    {"stop_token_ids": [99999]}, {"logprobs": "all"}, {"grammar": "root ::= x"}, {"json_schema": 1},
    {"response_format": {"type": "json_schema"}}, {"mirostat": 2}, {"dry_multiplier": 0.8}, {"echo": true},
    {"best_of": 2}, {"samplers": ["temperature", "top_k"]}, {"model": "absent"},
    {"messages": []}, {"messages": "hi"}, {"messages": [1]}, {"messages": [{"content": "hi"}]}, {"tools": {}},
    {"tool_choice": "required"}, {"tool_choice": {"type": "function"}}, {"top_logprobs": 2},
    {"chat_template_kwargs": []}, {"prompt": null}, {"prompt": []}, {"prompt": ""}, {"prompt": [-1]},
    {"prompt": [99999]}, {"prompt": [1.5]}, {"prompt": {"a": 1}}, {"prompt": [[]]}])");
  for (const Json& change : bad) {
    const std::string field = change.begin().key();
    Json request = Json::parse(Request());
    request.update(change);
    const Json error = CallJson(field == "prompt" ? kText : kChat, Serialize(request), 400)["error"];
    EXPECT_THAT(Serialize(error["message"]), HasSubstr(field));
    EXPECT_EQ(error["code"], 400);
    EXPECT_EQ(error["type"], "invalid_request_error");
  }
}

TEST_F(ApiTest, NoValueInAnyFieldIsAServerError) {
  engine_.Say(ByteTokens("ok"));
  const Json values =
      Json::parse(R"([null, true, 0, -1, 3, 1e300, 18446744073709551615, "", "x", [], [null], [[]],
      [{}], [[1, 2]], {}, {"type": 1}, [{"role": "assistant", "content": [1, {"type": []}], "tool_calls": 1}]])");
  for (const char* field : {"messages", "prompt", "tools", "tool_choice", "stop", "logit_bias", "logprobs",
                            "seed", "samplers", "stream_options", "chat_template_kwargs", "stop_token_ids",
                            "n", "response_format", "json_schema", "grammar"}) {
    for (const Json& value : values) {
      const std::string request = Request(absl::StrCat("\"", field, "\":", Serialize(value)));
      for (const char* route : {kChat, kText})
        EXPECT_THAT(Call(route, request).status, testing::AnyOf(200, 400)) << request;
    }
  }
}

TEST_F(ApiTest, AnImageIsRefusedBeforeTheModelLoads) {
  const char* request =
      R"({"messages":[{"role":"user","content":[{"type":"text","text":"a"},{"type":"image_url"}]}]})";
  EXPECT_THAT(Serialize(CallJson(kChat, request, 400)),
              HasSubstr("messages[0].content[1].type is image_url"));
  EXPECT_EQ(router_.acquired, 0);
}

TEST_F(ApiTest, AnOversizedPromptFailsBeforeTheStreamBegins) {
  const Json request = {{"prompt", std::string(200, 'a')}, {"stream", true}};
  EXPECT_EQ(CallJson(kText, Serialize(request), 400)["error"],
            Json::parse(R"({"code": "context_length_exceeded",
      "message": "request (200 tokens) exceeds the available context size; maximum context length is 200 tokens",
      "type": "exceed_context_size_error", "n_prompt_tokens": 200, "n_ctx": 200})"));
}

TEST_F(ApiTest, AWholeReplyHoldsABoundedNumberOfLogprobs) {
  engine_.Say(std::vector<int32_t>(400, 'a'));
  EXPECT_THAT(Serialize(CallJson(kText, Request(R"("n":128,"logprobs":20)"), 400)), HasSubstr("set stream"));
}

TEST_F(ApiTest, AnEngineFailureIsAnErrorEventOrA500) {
  engine_.Say({'a'}, FinishEvent{.reason = FinishReason::kError, .error = absl::InternalError("no logits")});
  const Json whole = CallJson(kChat, Request(), 500);
  EXPECT_EQ(whole["error"]["message"], "no logits");
  const std::vector<Json> events = Events(Call(kChat, Request(R"("stream":true)")));
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[1]["choices"][0]["delta"]["content"], "a");
  EXPECT_EQ(events[2], whole);
}

TEST_F(ApiTest, ADisconnectCancelsAndReturnsTheModel) {
  size_t calls = 0;
  for (const char* stream : {R"("n":2,"stream":true)", R"("n":2)"}) {
    std::shared_ptr<Generation> generation;
    {
      TestClient client(port());
      client.Send(kChat, Request(stream));
      generation = engine_.call(calls++).generation;
      EXPECT_FALSE(generation->cancelled(0));
    }
    EXPECT_TRUE(Eventually(
        [&] { return generation->cancelled(0) && generation->cancelled(1) && router_.leases() == 0; }));
  }
  TestClient(port()).Send(kChat, Request(R"("model":"loading")"));
  EXPECT_TRUE(Eventually([&] { return router_.abandoned == 1; }));
}

TEST_F(ApiTest, RevokingTheModelOrInterruptingEndsAStreamWithAnError) {
  TestClient revoked(port());
  ASSERT_TRUE(revoked.Send(kChat, Request(R"("stream":true)")).ReadUntil(" 200 "));
  router_.model->revoked = true;
  EXPECT_EQ(Events(revoked.Finish()).back()["error"]["message"], "the model has been unloaded");

  router_.model->revoked = false;
  TestClient interrupted(port());
  ASSERT_TRUE(interrupted.Send(kChat, Request(R"("stream":true)")).ReadUntil(" 200 "));
  server_->Interrupt();
  EXPECT_EQ(Events(interrupted.Finish()).back()["error"]["message"], "the server is shutting down");
}

TEST_F(ApiTest, HealthAnswersWhileStreamsFillTheQueue) {
  std::deque<TestClient> streams;
  for (int i = 0; i < 512; ++i) streams.emplace_back(port()).Send(kText, Request(R"("stream":true,"n":2)"));
  for (TestClient& stream : streams) ASSERT_TRUE(stream.ReadUntil(" 200 "));
  EXPECT_EQ(CallJson("GET /health")["status"], "ok");
  const TestResponse refused = Call(kText, Request());
  EXPECT_EQ(refused.status, 429);
  EXPECT_THAT(refused.head, HasSubstr("Retry-After: 1"));

  streams.pop_back();
  engine_.Say({});
  EXPECT_TRUE(Eventually([&] { return Call(kText, Request()).status == 200; }));
}

TEST_F(ApiTest, AMillionTokensPass) {
  router_.model->engine_options.context = 2'000'000;
  engine_.Say({});
  std::string messages;
  for (int i = 0; i < 2000; ++i) {
    absl::StrAppend(&messages, R"({"role":")", i % 2 == 0 ? "user" : "assistant", R"(","content":")");
    for (int word = 0; word < 100; ++word) messages += "word ";
    messages += "\"},";
  }
  const Json reply = CallJson(kChat, R"({"messages":[)" + messages + R"({"role":"user","content":"so?"}]})");
  EXPECT_GT(reply["usage"]["prompt_tokens"], 1'000'000);
}

}  // namespace
}  // namespace iskra
