#include <utility>

#include "gtest/gtest.h"
#include "server/http/api_keys.h"
#include "server/http/origin_policy.h"

namespace iskra {
namespace {

bool Passes(StringMap headers, OriginOptions options = {}, bool changes_state = false) {
  headers.emplace("host", "localhost:8080");
  return OriginPolicy(std::move(options))
      .Check({.headers = std::move(headers), .loopback = true}, changes_state)
      .ok();
}

TEST(OriginPolicyTest, ProgramsPassUnderAnyLocalName) {
  for (const char* host : {"127.0.0.1:8080", "[::1]:8080", "192.168.1.5", "iskra:8080", "Spark.Local",
                           "host.docker.internal:8080", "iskra.default.svc.cluster.local"}) {
    EXPECT_TRUE(Passes({{"host", host}}, {}, true)) << host;
  }
  EXPECT_TRUE(Passes({{"host", "box.example.com"}}, {.names = {"Box.example.com"}}));
  EXPECT_TRUE(
      OriginPolicy({}).Check({.headers = {{"host", "box.example.com"}}, .loopback = false}, true).ok());
}

TEST(OriginPolicyTest, ProxiesPass) {
  EXPECT_TRUE(Passes({{"host", "llm.example.com"}, {"x-forwarded-for", "192.0.2.1"}}, {}, true));
  // Node.js, and a browser behind a proxy that ends TLS, with the Host kept and with it rewritten.
  EXPECT_TRUE(
      Passes({{"host", "llm.example.com"}, {"accept-language", "*"}, {"sec-fetch-mode", "cors"}}, {}, true));
  for (const char* host : {"llm.example.com", "127.0.0.1:8080"}) {
    EXPECT_TRUE(Passes({{"host", host},
                        {"origin", "https://llm.example.com"},
                        {"sec-fetch-mode", "cors"},
                        {"sec-fetch-site", "same-origin"}}));
  }
}

TEST(OriginPolicyTest, OnlyTheServersOwnPagesAndListedOnesPass) {
  EXPECT_TRUE(Passes({{"origin", "http://localhost:8080"}}));
  for (const char* origin : {"https://other.example", "http://localhost:3000", "null", ""}) {
    EXPECT_FALSE(Passes({{"origin", origin}})) << origin;
    EXPECT_FALSE(Passes({{"origin", origin}}, {.origins = {"https://app.example"}, .has_api_keys = true}))
        << origin;
    EXPECT_TRUE(Passes({{"origin", origin}}, {.origins = {"*"}})) << origin;
  }
  EXPECT_TRUE(Passes({{"origin", "https://app.example"}}, {.origins = {"https://App.example/"}}));
  EXPECT_FALSE(Passes({{"origin", "http://app.example"}}, {.origins = {"https://app.example"}}));
  EXPECT_TRUE(Passes({{"origin", "http://localhost:3000"}}, {.origins = {"localhost"}}));
  EXPECT_FALSE(Passes({{"origin", "http://localhost.other.example"}}, {.origins = {"localhost"}}));
}

TEST(OriginPolicyTest, AReboundNameIsRefused) {
  const std::pair<std::string, std::string> host = {"host", "other.example:8080"};
  EXPECT_FALSE(Passes({host}));
  EXPECT_FALSE(Passes({host, {"origin", "http://other.example:8080"}}));
  EXPECT_FALSE(Passes(
      {host, {"accept-language", "*"}, {"x-forwarded-for", "192.0.2.1"}, {"x-forwarded-host", "localhost"}}));
  EXPECT_FALSE(Passes({{"host", "127.0.0.1.other.example"}}));
  EXPECT_TRUE(Passes({host, {"accept-language", "en"}}, {.origins = {"http://other.example:8080"}}));
  EXPECT_TRUE(Passes({host, {"accept-language", "en"}}, {.has_api_keys = true}));
}

TEST(OriginPolicyTest, OnlyItsOwnPagePassesUnderATailscaleName) {
  const auto passes = [](const std::string& host, const std::string& page) {
    return Passes({{"host", host}, {"origin", "http://" + page}}, {}, true);
  };
  for (const char* host : {"spark.tail1234.ts.net:8080", "Spark.Tail1234.TS.net", "spark:8080"})
    EXPECT_TRUE(passes(host, host)) << host;
  for (const char* host : {"spark.ts.net.other.example", "spark.hosts.net", "ts.net"})
    EXPECT_FALSE(passes(host, host)) << host;
  EXPECT_FALSE(passes("spark.tail1234.ts.net", "other.tail5678.ts.net"));
}

TEST(OriginPolicyTest, AnEmbeddedGetChangesNothing) {
  EXPECT_TRUE(Passes({{"sec-fetch-site", "cross-site"}}));
  EXPECT_FALSE(Passes({{"sec-fetch-site", "cross-site"}}, {}, true));
  EXPECT_FALSE(Passes({{"accept-language", "en"}}, {}, true));
  EXPECT_FALSE(Passes({{"referer", "http://other.example/"}}, {}, true));
  EXPECT_TRUE(Passes({{"referer", "http://localhost:8080/"}}, {}, true));
  EXPECT_TRUE(Passes({{"sec-fetch-site", "none"}}, {}, true));
}

TEST(ApiKeysTest, TakesAWholeKeyFromEitherHeader) {
  const ApiKeys keys({"first", "second", ""});
  const auto passes = [&](StringMap headers) { return keys.Check({.headers = std::move(headers)}).ok(); };
  EXPECT_TRUE(passes({{"authorization", "Bearer first"}}));
  EXPECT_TRUE(passes({{"authorization", "bearer  second"}}));
  EXPECT_TRUE(passes({{"authorization", "Bearer unused"}, {"x-api-key", "second"}}));
  EXPECT_FALSE(passes({}));
  EXPECT_FALSE(passes({{"authorization", "Bearer firs"}}));
  EXPECT_FALSE(passes({{"x-api-key", "first,second"}}));
  EXPECT_TRUE(ApiKeys({}).Check({}).ok());
}

}  // namespace
}  // namespace iskra
