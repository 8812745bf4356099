#include "server/http/http_server.h"

#include <atomic>
#include <deque>
#include <memory>
#include <random>
#include <ranges>
#include <stdexcept>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/http/test_client.h"

namespace iskra {
namespace {

using ::testing::HasSubstr;

class HttpServerTest : public testing::Test {
 protected:
  void Start(const HttpOptions& options = {}) {
    server_ = *HttpServer::Start(options, [this](const HttpRequest& request) { return Answer(request); });
  }

  int port() const { return server_->port(); }
  TestResponse Call(std::string_view line, std::string_view body = "", std::string_view headers = "") const {
    return TestClient(port()).Send(line, body, headers).Finish();
  }

  HttpResponse Answer(const HttpRequest& request) {
    if (request.admission != Admission::kAccepted)
      return {.status = request.admission == Admission::kMalformed ? 400 : 503};
    if (request.path == "/refused") return {.status = 404};
    absl::StatusOr<std::string> body = request.client->ReadBody();
    if (!body.ok()) return {.status = absl::IsResourceExhausted(body.status()) ? 413 : 503};
    if (request.path == "/throw") throw std::runtime_error("broken");
    if (request.path == "/quiet") {
      return {.events = [this, token = sources_](std::string& out) {
        std::this_thread::sleep_for(kClientCheckInterval);
        if (finish_) out += "last";
        return out.empty();
      }};
    }
    if (request.path == "/flood") {
      return {.events = [token = sources_, left = 32](std::string& out) mutable {
        out.append(size_t{1} << 20, 'x');
        return --left > 0;
      }};
    }

    return {.content_type = "text/plain", .body = "<" + *body + ">"};
  }

  int64_t live_sources() const { return sources_.use_count() - 1; }

  std::shared_ptr<int> sources_ = std::make_shared<int>();
  std::atomic<bool> finish_ = false;
  std::unique_ptr<HttpServer> server_;
};

TEST_F(HttpServerTest, TakesABodyWhateverItsContentType) {
  Start();
  const std::string body(20'000, 'a');
  for (const char* type : {"application/x-www-form-urlencoded", "multipart/form-data"}) {
    EXPECT_EQ(Call("POST /", body, std::string("Content-Type: ") + type + "\r\n").body, "<" + body + ">");
  }
}

TEST_F(HttpServerTest, KeepsAConnectionForFurtherRequests) {
  Start();
  TestClient client(port());
  EXPECT_TRUE(client.SendRaw("POST / HTTP/1.1\r\n\r\n").ReadUntil("<>"));
  EXPECT_TRUE(client.SendRaw("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n")
                  .ReadUntil("<hi>"));
}

TEST_F(HttpServerTest, TakesTheIdentityEncoding) {
  Start();
  EXPECT_EQ(Call("POST /", "a", "Content-Encoding: identity\r\n").body, "<a>");
  EXPECT_EQ(Call("POST /", "a", "content-encoding: Identity\r\n").body, "<a>");
  EXPECT_NE(Call("POST /", "a", "Content-Encoding: gzip\r\n").status, 200);
}

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrderHoweverTheyAreCut) {
  Start();
  finish_ = true;
  std::mt19937 random(1);
  for (int round = 0; round < 8; ++round) {
    std::string requests;
    std::vector<std::string> replies;
    for (int i = 0; i < 12; ++i) {
      const std::string body = absl::StrCat(i, std::string(random() % (i % 2 == 0 ? 9000 : 9), 'a'));
      const std::string sized = absl::StrCat(" HTTP/1.1\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
      const std::pair<std::string, std::string> kinds[] = {
          {"POST /" + sized, "<" + body + ">"},
          {"POST /" + sized + "\r\n", "<" + body + ">"},
          {"POST /refused" + sized, " 404 "},
          {"GET /" + sized, "<>"},
          {"GET /quiet HTTP/1.1\r\n\r\n", "last"},
          {absl::StrCat("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", absl::Hex(body.size()),
                        "\r\n", body, "\r\n0\r\n\r\n"),
           "<" + body + ">"}};
      const auto& [request, reply] = kinds[random() % std::size(kinds)];
      requests += request;
      replies.push_back(reply);
    }
    requests += "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
    TestClient client(port());
    for (const std::string_view piece : absl::StrSplit(requests, absl::ByLength(5 << (2 * round))))
      client.SendRaw(piece);
    const TestResponse first = client.Finish();
    const std::vector<std::string> responses =
        absl::StrSplit(first.head + first.body, "HTTP/1.1", absl::SkipEmpty());
    ASSERT_EQ(responses.size(), replies.size() + 1);
    for (const auto& [response, reply] : std::views::zip(responses, replies))
      EXPECT_THAT(response, HasSubstr(reply));
  }
}

TEST_F(HttpServerTest, ClosesAfterARequestWhoseEndIsInDoubt) {
  Start();
  for (const char* framing :
       {"Content-Length: many", "Content-Length: 0\r\nContent-Length: 18", "Transfer-Encoding: gzip"}) {
    const TestResponse response =
        TestClient(port())
            .SendRaw(absl::StrCat("GET / HTTP/1.1\r\n", framing, "\r\n\r\nGET / HTTP/1.1\r\n\r\n"))
            .Finish();
    EXPECT_THAT(response.head, HasSubstr("Connection: close"));
    EXPECT_THAT(response.body, testing::Not(HasSubstr("HTTP/1.1")));
  }
}

TEST_F(HttpServerTest, RefusesLargeBodies) {
  Start({.max_body_bytes = 10});
  EXPECT_EQ(Call("POST /", "0123456789").status, 200);
  EXPECT_EQ(Call("POST /", "0123456789a").status, 413);
  // Before any of the body has been sent, and when its size is not declared.
  EXPECT_TRUE(TestClient(port())
                  .SendRaw("POST / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n")
                  .ReadUntil(" 413 "));
  EXPECT_TRUE(
      TestClient(port())
          .SendRaw("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n0123456789a\r\n0\r\n\r\n")
          .ReadUntil(" 413 "));
}

TEST_F(HttpServerTest, BoundsTheBodiesHeldAtOnce) {
  Start({.max_total_body_bytes = 10});
  {
    TestClient unfinished(port());
    ASSERT_TRUE(unfinished.Send("POST /quiet", "01234567").ReadUntil(" 200 "));
    EXPECT_EQ(Call("POST /", "012").status, 503);
  }
  EXPECT_TRUE(Eventually([&] { return Call("POST /", "0123456789").status == 200; }));
}

TEST_F(HttpServerTest, SurvivesNonsenseAndExceptions) {
  Start();
  EXPECT_EQ(TestClient(port()).SendRaw("hello\r\n\r\n").Finish().status, 400);
  EXPECT_EQ(Call("GET /" + std::string(9000, 'a')).status, 400);
  EXPECT_EQ(Call("GET /throw").status, 0);
  EXPECT_EQ(Call("POST /" + std::string(8000, 'a')).status, 200);
}

TEST_F(HttpServerTest, TurnsAwayConnectionsOverTheLimit) {
  Start({.max_connections = 3});
  std::deque<TestClient> streams;
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(streams.emplace_back(port()).Send("GET /quiet").ReadUntil(" 200 "));
  EXPECT_EQ(Call("GET /").status, 503);
  streams.clear();
  EXPECT_TRUE(Eventually([&] { return live_sources() == 0 && Call("GET /").status == 200; }));
}

TEST_F(HttpServerTest, AStalledReaderDoesNotHoldItsSourceAndLosesNothing) {
  Start();
  TestClient stalled(port());
  ASSERT_TRUE(stalled.Send("GET /flood").ReadUntil("\r\n\r\n"));
  EXPECT_TRUE(Eventually([&] { return live_sources() == 0; }));
  EXPECT_EQ(stalled.Finish().body.size(), size_t{32} << 20);
}

TEST_F(HttpServerTest, GivesUpOnAReaderThatStaysStalled) {
  Start({.timeout = std::chrono::seconds(1)});
  TestClient stalled(port());
  ASSERT_TRUE(stalled.Send("GET /flood").ReadUntil("\r\n\r\n"));
  server_->Drain();
  EXPECT_LT(stalled.Finish().body.size(), size_t{32} << 20);
}

TEST_F(HttpServerTest, PingsAQuietStream) {
  Start({.ping_interval = std::chrono::seconds(1)});
  EXPECT_TRUE(TestClient(port()).Send("GET /quiet").ReadUntil("\r\n\r\n:\n\n"));
}

TEST_F(HttpServerTest, DrainFinishesRunningRequestsAndRefusesNewOnes) {
  Start();
  TestClient idle(port());
  TestClient running(port());
  ASSERT_TRUE(running.Send("GET /quiet").ReadUntil(" 200 "));
  const std::jthread drain([&] { server_->Drain(); });
  EXPECT_TRUE(Eventually([&] { return Call("GET /").status == 503; }));
  finish_ = true;
  EXPECT_EQ(running.Finish().body, "last");
  EXPECT_EQ(idle.Finish().status, 0);
}

TEST_F(HttpServerTest, InterruptCutsWhatWillNotEnd) {
  Start();
  TestClient running(port());
  ASSERT_TRUE(running.Send("GET /quiet").ReadUntil(" 200 "));
  server_->Interrupt();
  server_->Drain();
  EXPECT_EQ(live_sources(), 0);
}

TEST_F(HttpServerTest, SaysWhyItCannotStart) {
  Start();
  EXPECT_THAT(HttpServer::Start({.port = port()}, nullptr).status().message(),
              HasSubstr("Address already in use"));
  EXPECT_THAT(HttpServer::Start({.tls_certificate = "absent.pem", .tls_key = "absent.key"}, nullptr)
                  .status()
                  .message(),
              HasSubstr("absent.pem"));
}

}  // namespace
}  // namespace iskra
