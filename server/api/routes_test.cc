#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "server/api/api_fixture.h"
#include "server/api/routes/queue_limit.h"

namespace iskra {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(JsonTest, ReadsWhatTheLibraryReads) {
  for (const char* text :
       {R"({"z":1,"a":[1.5,-2,null,{"b":[[],{}]}],"z":true,"é":"\ud83d\ude00"})", "\xef\xbb\xbf {}\r\n"}) {
    EXPECT_EQ(*ParseJsonObject(text), Json::parse(text));
  }
  std::string many_keys = "{";
  for (int i = 0; i < 100'000; ++i) absl::StrAppend(&many_keys, "\"", i, "\":0,");
  EXPECT_EQ(ParseJsonObject(many_keys + "\"0\":1}")->size(), 100'000);
}

TEST_F(ApiTest, BadJsonIsA400WithItsCause) {
  const auto nested = [](size_t depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_TRUE(ParseJsonObject(nested(kMaxJsonDepth)).ok());
  EXPECT_THAT(Serialize(CallJson(kChat, nested(kMaxJsonDepth + 1), 400)), HasSubstr("128 levels"));
  EXPECT_THAT(Serialize(CallJson(kChat, "[]", 400)), HasSubstr("must be a JSON object"));
  for (const char* text : {"", "{", "{} x", "{\"a\":\"\xff\"}", "{\"a\":1e999}"}) {
    EXPECT_THAT(Serialize(CallJson(kChat, text, 400)), HasSubstr("not valid JSON"));
  }
}

TEST_F(ApiTest, TokenizesAndRenders) {
  EXPECT_EQ(Call("POST /tokenize", R"({"content":"a<|im_end|>"})").body, R"({"tokens":[97,258]})");
  EXPECT_EQ(CallJson("POST /tokenize", R"({"content":"<|im_end|>","parse_special":false})")["tokens"].size(),
            10);
  EXPECT_EQ(Call("POST /tokenize", R"({"content":"aé","with_pieces":true})").body,
            R"({"tokens":[{"id":97,"piece":"a"},{"id":195,"piece":[195]},{"id":169,"piece":[169]}]})");
  EXPECT_EQ(CallJson("POST /detokenize", R"({"tokens":[195,169,258,195]})")["content"], "é<|im_end|>\uFFFD");
  CallJson("POST /detokenize", R"({"tokens":[99999]})", 400);
  CallJson("POST /tokenize", "{}", 400);
  const std::string asked = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n";
  EXPECT_EQ(CallJson("POST /apply-template", Request())["prompt"], asked);
  const char* begun =
      R"({"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":"Well"}]})";
  EXPECT_EQ(CallJson("POST /apply-template", begun)["prompt"], asked + "Well");
}

TEST_F(ApiTest, TemplateVariablesComeFromSettingsAndThenTheRequest) {
  router_.model->chat_template = std::make_shared<ChatTemplate>(*ChatTemplate::Parse(
      "{{ enable_thinking }} {{ reasoning_effort }} {{ mood }} {{ messages[0].content }}"));
  router_.model->settings.prompt = {
      .chat_template_kwargs = R"({"mood":"calm"})", .reasoning = true, .reasoning_effort = "low"};
  const auto render = [&](const std::string& fields) {
    return CallJson("POST /apply-template", Request(fields))["prompt"];
  };
  EXPECT_EQ(render(R"("n":1)"), "True low calm hi");
  EXPECT_EQ(render(R"("reasoning_effort":"none")"), "False low calm hi");
  EXPECT_EQ(render(R"("reasoning_effort":"high","chat_template_kwargs":{"mood":"glad"})"),
            "True high glad hi");
}

TEST_F(ApiTest, MonitoringNeverAcquiresAModel) {
  router_.info.state = ModelState::kSleeping;
  router_.info.profile = router_.model;
  router_.info.settings.metrics = true;
  router_.info.stats = {.generated_tokens = 7, .waiting = 2, .cache_pages = 4, .used_cache_pages = 1};
  router_.info.waiting_requests = 1;
  EXPECT_EQ(CallJson("GET /v1/models")["data"][0]["status"]["value"], "sleeping");
  EXPECT_EQ(CallJson("GET /v1/models/org/tiny:Q4")["id"], "tiny");
  EXPECT_EQ(CallJson("GET /props")["role"], "router");
  const Json props = CallJson("GET /props?model=tiny&autoload=true");
  EXPECT_EQ(props["is_sleeping"], true);
  EXPECT_EQ(props["default_generation_settings"]["n_ctx"], 200);
  EXPECT_EQ(props["eos_token"], "<|im_end|>");
  const std::string metrics = Call("GET /metrics?model=tiny").body;
  EXPECT_THAT(
      metrics,
      HasSubstr("# TYPE llamacpp:tokens_predicted_total counter\nllamacpp:tokens_predicted_total 7\n"));
  EXPECT_THAT(metrics, HasSubstr("llamacpp:requests_deferred 3\n"));
  EXPECT_THAT(Call("GET /metrics").body, HasSubstr("llamacpp:kv_cache_usage_ratio{model=\"tiny\"} 0.25\n"));
  EXPECT_EQ(router_.acquired, 0);
}

TEST_F(ApiTest, EachRefusalHasItsStatus) {
  const std::tuple<const char*, const char*, int> cases[] = {
      {"POST /models/load", R"({"model":"tiny"})", 200},
      {"POST /models/load", R"({"model":"x"})", 404},
      {"POST /models/unload", R"({"model":"tiny"})", 200},
      {"POST /models/unload", R"({"model":"x"})", 400},
      {"POST /models/load", "{}", 400},
      {"GET /v1/models/x", "", 404},
      {"GET /models?reload=1", "", 400},
      {"GET /models?reload=0", "", 200},
      {"GET /props?model=x", "", 400},
      {"GET /metrics?model=tiny", "", 501},
      {"POST /tokenize?autoload=false", R"({"content":""})", 400},
      {"POST /tokenize?autoload=maybe", R"({"content":""})", 400},
      {"POST /infill", "{}", 501},
      {"POST /v1/rerank", "{}", 501},
      {"GET /slots", "", 501},
      {"POST /models", "{}", 501},
      {"DELETE /models", "", 501},
      {"GET /v1/chat/completions", "", 405},
      {"GET /absent", "", 404},
      {"GET //v1/health/", "", 200}};
  for (const auto& [line, body, status] : cases)
    EXPECT_EQ(CallJson(line, body, status).contains("error"), status != 200);
}

TEST(QueueLimit, KeepsConnectionsForAModelThatHasFewRequests) {
  QueueLimit queue;
  std::vector<QueueLimit::Place> places;
  const auto fill = [&](const std::string& model, int choices) {
    const size_t before = places.size();
    for (auto place = queue.Enter(model, choices); place.ok(); place = queue.Enter(model, choices))
      places.push_back(*std::move(place));
    return places.size() - before;
  };
  EXPECT_EQ(fill("downloading", 1), 1024);
  EXPECT_EQ(fill("tokenizing", 0), 512);
  EXPECT_EQ(fill("idle", 1), 64);
  places.clear();
  EXPECT_EQ(fill("downloading", 128), 8);
  EXPECT_EQ(fill("idle", 1), 1024);
}

TEST_F(ApiTest, ModelEventsFlowUntilTheServerDrains) {
  TestClient client(port());
  ASSERT_TRUE(client.Send("GET /models/sse").ReadUntil("text/event-stream"));
  router_.events->Push({.model = "tiny", .state = ModelState::kLoading, .progress = 0.5});
  router_.events->Push({.model = "tiny", .error = "too large"});
  ASSERT_TRUE(client.ReadUntil("too large"));
  server_->Drain();
  const std::vector<Json> events = Events(client.Finish());
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0]["event"], "model_status");
  EXPECT_EQ(events[0]["data"]["progress"]["value"], 0.5);
  EXPECT_EQ(events[1]["data"]["failed"], true);
}

TEST_F(ApiTest, KeysOriginsAndThePrefixGuardTheRoutes) {
  router_.all_settings.server = {
      .api_prefix = "llm/", .api_keys = {"50%41"}, .cors_origins = {"https://app.example"}};
  EXPECT_EQ(Call("GET /llm/health").status, 200);
  EXPECT_EQ(Call("GET /health").status, 404);
  EXPECT_EQ(CallJson("GET /llm/models", "", 401)["error"]["type"], "authentication_error");
  EXPECT_EQ(Call("GET /llm/models", "", "X-Api-Key: 50%41\r\n").status, 200);

  const TestResponse foreign =
      Call("GET /llm/models", "", "X-Api-Key: 50%41\r\nOrigin: https://other.example\r\n");
  EXPECT_EQ(foreign.status, 403);
  EXPECT_THAT(foreign.head, Not(HasSubstr("Access-Control")));
  const TestResponse preflight =
      Call("OPTIONS /llm/models", "",
           "Origin: https://app.example\r\nAccess-Control-Request-Headers: authorization\r\n");
  EXPECT_EQ(preflight.status, 200);
  EXPECT_THAT(preflight.head, HasSubstr("Access-Control-Allow-Origin: https://app.example"));
  EXPECT_THAT(preflight.head, HasSubstr("Access-Control-Allow-Headers: authorization"));
}

}  // namespace
}  // namespace iskra
