#include <gtest/gtest.h>

#include "loader/tokenizer/test_tokenizer.h"
#include "server/grammar/grammar.h"

namespace iskra {
namespace {

TEST(GrammarCompilerTest, ReusesAGrammarOnlyWithinItsScope) {
  const Tokenizer tokenizer = TestTokenizer();
  GrammarCompiler compiler;
  const auto compile = [&](std::string_view scope) {
    WorkBudget budget;
    return compiler.Compile(tokenizer, R"({"type":"const_string","value":"yes"})", scope, budget).value();
  };
  const Grammar first = compile("a");
  EXPECT_NE(compile("b"), first);
  EXPECT_NE(compile(""), first);
  EXPECT_EQ(compile("a"), first);
}

}  // namespace
}  // namespace iskra
