// Names and addresses. tests/hub downloads from a mock hub.
#include "gtest/gtest.h"
#include "loader/files/test_files.h"
#include "loader/hub/choose_files.h"
#include "loader/hub/gguf_names.h"
#include "loader/hub/retry_after.h"
#include "loader/hub/url.h"

namespace iskra {
namespace {

using Names = std::vector<std::string>;

// Takes each file for what its name says.
absl::StatusOr<GgufSummary> ByName(const std::string& name) { return GgufSummary{KindOfName(name)}; }

Names Choose(const std::set<std::string>& names, std::string_view quant = "", std::string_view file = "") {
  return ChooseFiles(names, quant, file, ByName).value_or(FileChoice()).names;
}

std::string Drafter(const std::set<std::string>& names, const std::string& model,
                    const std::string& quant = "") {
  return ChooseDrafter(names, {kDrafterKinds, model, 0, quant}, ByName).value_or("error");
}

TEST(ChooseFilesTest, PrefersQ4KMThenQ8ThenTheFirst) {
  EXPECT_EQ(Choose({"m-F16.gguf", "m-Q8_0.gguf", "m.q4_k_m.gguf"}), Names{"m.q4_k_m.gguf"});
  EXPECT_EQ(Choose({"m-F16.gguf", "m-Q4_0.gguf", "m-Q8_0.gguf"}), Names{"m-Q8_0.gguf"});
  EXPECT_EQ(Choose({"m-F16.gguf", "m-Q4_0.gguf", "model.safetensors"}), Names{"m-F16.gguf"});
}

TEST(ChooseFilesTest, MatchesAQuantAsAWholeWord) {
  const std::set<std::string> names = {"m-BF16.gguf", "m-F16.gguf", "m-UD-Q6_K_XL.gguf", "m-Q2_0_g64.gguf",
                                       "m_q5_0.gguf"};
  EXPECT_EQ(Choose(names, "f16"), Names{"m-F16.gguf"});
  EXPECT_EQ(Choose(names, "Q6_K_XL"), Names{"m-UD-Q6_K_XL.gguf"});
  EXPECT_EQ(Choose(names, "UD-Q6_K_XL"), Names{"m-UD-Q6_K_XL.gguf"});
  EXPECT_EQ(Choose(names, "Q2_0_G64"), Names{"m-Q2_0_g64.gguf"});
  EXPECT_EQ(Choose(names, "Q5_0"), Names{"m_q5_0.gguf"});
  EXPECT_EQ(Choose(names, "F16", "m-BF16.gguf"), Names{"m-BF16.gguf"});
  ExpectError(ChooseFiles(names, "Q6_K", "", ByName).status(), {"'Q6_K'", "m-UD-Q6_K_XL.gguf"});
}

TEST(ChooseFilesTest, PassesOverCompanions) {
  EXPECT_EQ(Choose({"a-dspark-Q8_0.gguf", "dflash-a-Q8_0.gguf", "imatrix.gguf", "mmproj-Q8_0.gguf",
                    "sub/MTP-a-Q8_0.gguf", "z-MTP-F16.gguf"}),
            Names{"z-MTP-F16.gguf"});
  EXPECT_EQ(Choose({"mtp-a.gguf"}, "", "mtp-a.gguf"), Names{"mtp-a.gguf"});
}

TEST(ChooseFilesTest, TakesADrafterByItsKind) {
  const std::set<std::string> names = {"m-Q8_0.gguf", "m-dspark-Q4_1.gguf", "mtp-m-BF16.gguf",
                                       "mtp-m-Q8_0.gguf"};
  EXPECT_EQ(Choose(names, "dspark-Q4_1"), Names{"m-dspark-Q4_1.gguf"});
  EXPECT_EQ(Choose(names, "MTP"), Names{"mtp-m-Q8_0.gguf"});
  EXPECT_EQ(Choose(names, "mtp-bf16"), Names{"mtp-m-BF16.gguf"});
  EXPECT_EQ(Choose({"m-MTP-Q8_0.gguf", "m-Q8_0.gguf"}, "MTP-Q8_0"), Names{"m-MTP-Q8_0.gguf"});
  ExpectError(ChooseFiles(names, "dflash", "", ByName).status(), {"'dflash'"});
}

TEST(ChooseFilesTest, TakesEveryPart) {
  const Names parts = {"Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"};
  EXPECT_EQ(Choose({parts[0], parts[1]}, "Q8_0"), parts);
  EXPECT_EQ(Choose({parts[0], parts[1]}, "", parts[1]), parts);
  ExpectError(ChooseFiles({parts[0]}, "", "", ByName).status(), {parts[1]});
}

TEST(ChooseDrafterTest, GoesByKindThenFolderThenNameThenBits) {
  EXPECT_EQ(Drafter({"dflash-m.gguf", "dspark-m.gguf", "m.gguf"}, "m.gguf"), "dspark-m.gguf");
  EXPECT_EQ(Drafter({"F16/mtp-m-Q4_0.gguf", "Q4/mtp-m-F16.gguf", "mtp-m-Q4_0.gguf"}, "Q4/m-Q4_0.gguf"),
            "Q4/mtp-m-F16.gguf");
  EXPECT_EQ(Drafter({"mtp-a-9B-Q4_0.gguf", "mtp-b-9B-F16.gguf", "mtp-b-9B-it-Q4_0.gguf"}, "b-9B-Q4_0.gguf"),
            "mtp-b-9B-F16.gguf");
  const std::set<std::string> names = {"mtp-m-BF16.gguf", "mtp-m-Q4_0.gguf", "mtp-m-Q4_1.gguf",
                                       "mtp-m-Q8_0.gguf"};
  EXPECT_EQ(Drafter(names, "m-Q4_1.gguf"), "mtp-m-Q4_1.gguf");
  EXPECT_EQ(Drafter(names, "m-IQ3_XXS.gguf"), "mtp-m-Q4_0.gguf");
  EXPECT_EQ(Drafter(names, "m-Q4_1.gguf", "f16"), "mtp-m-BF16.gguf");
  EXPECT_EQ(Drafter({"m-Q4_0.gguf", "mmproj-m-F16.gguf"}, "m-Q4_0.gguf"), "");
}

TEST(ChooseDrafterTest, LooksIntoOneQuantizationOfEachModel) {
  Names judged;
  const auto judge = [&](const std::string& name) {
    judged.push_back(name);
    return GgufSummary{name == "small.gguf" ? GgufKind::kMtp : GgufKind::kModel};
  };
  const std::set<std::string> names = {"m-F16.gguf", "m-Q4_0.gguf", "m-Q8_0.gguf", "small.gguf"};
  EXPECT_EQ(ChooseDrafter(names, {kDrafterKinds, "m-Q4_0.gguf"}, judge).value_or(""), "small.gguf");
  EXPECT_EQ(judged, (Names{"m-Q4_0.gguf", "small.gguf"}));
}

TEST(AskedWaitTest, TakesTheLongestOfBothHeaders) {
  const absl::Time now = absl::FromUnixSeconds(784111777);  // 08:49:37 on that day.
  EXPECT_EQ(AskedWait("120", "", now), absl::Seconds(120));
  EXPECT_EQ(AskedWait("Sun, 06 Nov 1994 08:50:00 GMT", "", now), absl::Seconds(23));
  EXPECT_EQ(AskedWait("Sun, 06 Nov 1994 08:00:00 GMT", "", now), absl::ZeroDuration());
  EXPECT_EQ(AskedWait("", R"("api";r=0;t=55)", now), absl::Seconds(55));
  EXPECT_EQ(AskedWait("3", R"("a"; t=7; r=0, "b";r=9;t=300, "c";r=0;t=5)", now), absl::Seconds(7));
  EXPECT_EQ(AskedWait("-1", R"("a";r=1;t=9, "b";r=0;t=soon)", now), std::nullopt);
}

TEST(UrlTest, ResolvesReferences) {
  const Url base = *Url::Parse("https://me:pw@Hub.example/a/b?c=d/e");
  EXPECT_EQ(base.credentials, "me:pw");
  const auto resolve = [&](std::string_view reference) {
    const absl::StatusOr<Url> url = base.Resolve(reference);
    return url.ok() ? url->Origin() + url->target : "invalid";
  };
  EXPECT_EQ(resolve("/x?y=http://z"), "https://hub.example/x?y=http://z");
  EXPECT_EQ(resolve("x"), "https://hub.example/a/x");
  EXPECT_EQ(resolve("?page=2"), "https://hub.example/a/b?page=2");
  EXPECT_EQ(resolve("//cdn.example:443"), "https://cdn.example/");
  EXPECT_EQ(resolve("http://[::1]:81/x#y"), "http://[::1]:81/x");
  EXPECT_EQ(resolve("https://hub.example@cdn.example/"), "https://cdn.example/");
  for (const char* bad : {"file:///x", "http://", "http://a:0/", "http://a b/", "/x\r\nHost: y"})
    EXPECT_EQ(resolve(bad), "invalid");
}

TEST(UrlTest, NoProxyCoversHostsAndTheirSubdomains) {
  const Url url = *Url::Parse("https://cdn.hub.example");
  for (const char* list : {"*", "hub.example", "a, .HUB.example", "*.example", "cdn.hub.example:443"}) {
    EXPECT_TRUE(BypassesProxy(url, list)) << list;
  }
  for (const char* list : {"", ",", "ub.example", "hub.example:80"})
    EXPECT_FALSE(BypassesProxy(url, list)) << list;
}

}  // namespace
}  // namespace iskra
