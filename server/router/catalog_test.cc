#include "server/router/catalog.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/router/fake_backend.h"
#include "server/router/model_identity.h"

namespace iskra {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

class CatalogTest : public testing::Test {
 protected:
  absl::Status Build(std::string_view presets, std::string_view flags = "") {
    const std::string path = testing::TempDir() + "/catalog.ini";
    std::ofstream(path) << presets;
    return BuildFrom(absl::StrCat("--models-preset ", path, " ", flags));
  }

  absl::Status BuildFrom(std::string_view flags) {
    const absl::StatusOr<Catalog> built = BuildCatalog(FakeCommandLine(flags), machine_);
    catalog_ = built.value_or(Catalog{});
    return built.status();
  }

  std::vector<std::string> Ids() const {
    std::vector<std::string> ids;
    for (const ModelInfo& model : catalog_.models) {
      if (!model.hidden) ids.push_back(model.id);
    }
    return ids;
  }

  const ModelInfo& Named(const std::string& name) const {
    return *std::ranges::find(catalog_.models, catalog_.names.at(name), &ModelInfo::id);
  }
  const ModelSettings& Of(const std::string& name) const { return Named(name).settings; }

  FakeBackend machine_;
  Catalog catalog_;
};

TEST_F(CatalogTest, FindsModelsInAFolderAndLeavesOutTheirCompanions) {
  const std::filesystem::path folder = testing::TempDir() + "/models";
  for (const char* name :
       {"a.gguf", "mmproj-a.gguf", "notes.txt", "._a.gguf", "s-00001-of-00002.gguf", "s-00002-of-00002.gguf",
        "v/mmproj-f16.gguf", "v/dflash-v.gguf", "v/v-00001-of-00002.gguf", "v/v-00002-of-00002.gguf",
        "hf/model.safetensors", "junk/notes.txt"}) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << "x";
  }
  machine_.cached = {{"org/repo:Q8_0", "/cache/q8.gguf"}};
  ASSERT_EQ(Build("[*]\nm = other\n[a]\ntemp = 0", "--models-dir " + folder.string()), absl::OkStatus());
  EXPECT_THAT(Ids(), ElementsAre("a", "hf", "org/repo:Q8_0", "s", "v"));
  EXPECT_THAT(Of("a").model, EndsWith("/a.gguf"));
  EXPECT_EQ(Of("a").sampling.temperature, 0);
  EXPECT_THAT(Of("hf").model, EndsWith("/hf"));
  EXPECT_THAT(Of("v").model, EndsWith("v-00001-of-00002.gguf"));
  EXPECT_THAT(Of("v").draft.model, EndsWith("dflash-v.gguf"));
  EXPECT_THAT(Named("v").warnings, testing::Contains(HasSubstr("text only")));

  const std::string identity = ModelIdentity(folder / "a.gguf");
  EXPECT_EQ(ModelIdentity(folder / "v/../a.gguf"), identity);
  std::ofstream(folder / "a.gguf") << "replaced";
  EXPECT_NE(ModelIdentity(folder / "a.gguf"), identity);
}

TEST_F(CatalogTest, SectionsAddToCachedModelsOrHideThem) {
  machine_.cached = {{"o/a:Q4_K_XL", "a"}, {"o/b:Q8_0", "b"}, {"o/c:Q8_0", "c"}};
  ASSERT_TRUE(Build("[o/a:UD-Q4_K_XL]\nc = 5\n[b]\nhf = o/b:Q8_0\ndedup-cache-models = on").ok());
  EXPECT_THAT(Ids(), ElementsAre("b", "o/a:UD-Q4_K_XL", "o/c:Q8_0"));
  EXPECT_EQ(Of("o/a:Q4_K_XL").model, "a");
  EXPECT_EQ(Of("o/b:Q8_0").model, "b");

  ASSERT_TRUE(Build("[b]\nhf = o/b:Q8_0\ndedup-cache-models = on\nalias = o/b:Q8_0").ok());
  EXPECT_EQ(Named("o/b:Q8_0").id, "b");
  EXPECT_EQ(Named("b").error, "");
}

TEST_F(CatalogTest, ASectionsRepositoryReplacesTheSharedFile) {
  ASSERT_TRUE(Build("[*]\nm = shared\nlora = x\n[a]\nhf = o/a\nlora =").ok());
  EXPECT_EQ(Of("a").model, "");
  EXPECT_EQ(Named("a").error, "");
}

TEST_F(CatalogTest, ReportsConflicts) {
  ASSERT_TRUE(Build("[a]\nm = a\n[b]\nm = b\nalias = a").ok());
  EXPECT_THAT(Named("b").error, HasSubstr("already a name of 'a'"));
  const std::string_view two = "[*]\nload-on-startup = on\n[a]\nm = a\n[b]\nm = b\n[b2]\nm = b";
  EXPECT_THAT(Build(two, "--models-max 1").message(), HasSubstr("2 models have load-on-startup"));
  EXPECT_TRUE(Build(two, "--models-max 2").ok());
  EXPECT_THAT(Build(two, "--default-model c").message(), HasSubstr("no model 'c'"));
  EXPECT_THAT(BuildFrom("--models-dir /no/such/folder").message(), HasSubstr("/no/such/folder"));
}

// Files in the forms that users of llama-server write.
class ExamplePresets : public CatalogTest {
 protected:
  void SetUp() override {
    if (std::getenv("ISKRA_TEST_DATA") == nullptr) GTEST_SKIP() << "ISKRA_TEST_DATA is not set";
  }

  void Read(std::string_view file) {
    const std::string flags =
        absl::StrCat("--models-preset ", std::getenv("ISKRA_TEST_DATA"), "/presets/", file);
    ASSERT_EQ(BuildFrom(flags), absl::OkStatus());
  }
};

TEST_F(ExamplePresets, Basic) {
  Read("01-basic.ini");
  EXPECT_THAT(Ids(), ElementsAre("chat", "coder"));
  EXPECT_EQ(Of("chat"), (ModelSettings{.model = "/models/chat-Q4_K_M.gguf",
                                       .load_on_startup = true,
                                       .context = 32768,
                                       .sampling = {.temperature = 0.7F}}));
  EXPECT_EQ(Of("coder"), (ModelSettings{.model = "/models/coder/coder-Q8_0-00001-of-00002.gguf",
                                        .stop_timeout_seconds = 30,
                                        .context = 131072,
                                        .cache_type_k = "q8_0",
                                        .cache_type_v = "q8_0",
                                        .sampling = {.temperature = 0.2F}}));
  EXPECT_THAT(catalog_.ignored_keys, ElementsAre("flash-attn", "jinja", "n-gpu-layers"));
  EXPECT_THAT(catalog_.warnings, IsEmpty());
}

TEST_F(ExamplePresets, SavedOnWindows) {
  Read("02-crlf-comments.ini");
  const SamplingSettings sampling{
      .top_k = 20, .top_p = 0.9F, .min_p = 0, .samplers = {"top_k", "top_p", "temperature"}};
  EXPECT_EQ(Of("desk"), (ModelSettings{.model = R"(D:\llm\My Models\desk.gguf)",
                                       .sampling = sampling,
                                       .prompt = {.chat_template_kwargs = R"({"enable_thinking": false})"}}));
  Read("03-bom-indent.ini");
  const PromptSettings prompt{.reasoning_budget = 512, .reasoning_budget_message = "Time is up; answer now."};
  EXPECT_EQ(Of("café"), (ModelSettings{.model = "/models/café 8B.gguf", .context = 8192, .prompt = prompt}));
}

TEST_F(ExamplePresets, KeyForms) {
  Read("04-key-forms.ini");
  const ModelSettings same{
      .model = "/models/a.gguf", .context = 16384, .parallel = 2, .cache_type_k = "q8_0"};
  for (const char* name : {"short", "long", "env"}) EXPECT_EQ(Of(name), same) << name;
  EXPECT_THAT(Named("switches").args,
              UnorderedElementsAre("--ctx-size", "4096", "--model", "models/b.gguf", "--mmap", "--no-warmup",
                                   "--context-shift", "--no-mlock", "--no-jinja"));
  EXPECT_THAT(Named("switches").error, HasSubstr("context-shift: not supported"));
}

TEST_F(ExamplePresets, Names) {
  Read("05-names.ini");
  EXPECT_THAT(Ids(), ElementsAre("Owl 3.5 (fast)", "acme/Owl-27B-GGUF:Q4_K_M", "acme/Owl-27B-GGUF:UD-Q6_K_XL",
                                 "owl:27b-think", "owl:8b-think"));
  EXPECT_EQ(Named("gpt-4o").id, "acme/Owl-27B-GGUF:Q4_K_M");
  EXPECT_THAT(Of("owl").tags, ElementsAre("chat", "tools"));
  EXPECT_EQ(Named("acme/Owl-27B-GGUF:Q6_K_XL").id, "acme/Owl-27B-GGUF:UD-Q6_K_XL");
  EXPECT_FALSE(catalog_.names.contains("owl:THINK"));
}

TEST_F(ExamplePresets, Drafts) {
  Read("06-draft.ini");
  EXPECT_EQ(Of("built-in-head").draft, (DraftSettings{.types = {"draft-mtp", "ngram-mod"}, .max_tokens = 3}));
  EXPECT_EQ(Of("new-spelling").draft,
            (DraftSettings{"/models/dflash-owl-27b.gguf", "", {"draft-dflash"}, 15}));
  EXPECT_EQ(Of("old-spelling").draft, (DraftSettings{"/models/owl-1b.gguf", "", {}, 16}));
  EXPECT_TRUE(Of("type-from-file").draft.enabled());
  EXPECT_FALSE(Of("off").draft.enabled());
  for (const ModelInfo& model : catalog_.models) EXPECT_EQ(model.error, "");
}

TEST_F(ExamplePresets, Typos) {
  Read("07-typo.ini");
  EXPECT_EQ(Named("good").error + Named("underscore").error, "");
  EXPECT_EQ(Of("underscore").sampling.top_p, 0.9F);
  EXPECT_THAT(catalog_.warnings, ElementsAre(HasSubstr(":10: top_p: read as top-p")));
  EXPECT_THAT(Named("typo").error, AllOf(HasSubstr(":6: unknown key"), EndsWith("ctx-size")));
  EXPECT_THAT(Named("bad-value").error, HasSubstr(":14: ctx-size: '32k' is not an integer"));
  EXPECT_THAT(Named("no-model").error, HasSubstr(":16: no model"));
}

TEST_F(ExamplePresets, Precedence) {
  Read("08-precedence.ini --temp 0.1");
  EXPECT_THAT(Ids(), ElementsAre("same-key", "twice"));
  const SamplingSettings sampling{.temperature = 0.1F, .min_p = 0.1F};
  EXPECT_EQ(Of("twice"), (ModelSettings{.model = "/models/b.gguf", .context = 1024, .sampling = sampling}));
  EXPECT_EQ(Of("same-key"),
            (ModelSettings{.model = "/models/a.gguf", .context = 4096, .sampling = sampling, .seed = 2}));
  EXPECT_THAT(catalog_.warnings,
              ElementsAre(HasSubstr("top-k: no effect"), HasSubstr("seed: replaces"),
                          HasSubstr("c: replaces"), HasSubstr("port: no effect"),
                          HasSubstr("'twice' replaces"), HasSubstr("models-max: no effect")));
}

}  // namespace
}  // namespace iskra
