// Reads a JSON line {template, tools, reply, cuts} for each reply, and feeds the reply to the parser in
// pieces that end at the byte offsets `cuts`. Writes a JSON line of [kind, text] pairs, and "cut" after a cut
// call.
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "server/parsers/reply_parser.h"

namespace iskra {
namespace {

using Json = nlohmann::ordered_json;

Json ReadReply(const Json& job) {
  ReplyParser parser(std::make_shared<ParserOptions>(ParserOptions{
      .syntax = RecogniseSyntax(job["template"].get<std::string>()), .tools = ReadToolTypes(job["tools"])}));
  const std::string_view reply = job["reply"].get_ref<const std::string&>();
  std::vector<Piece> pieces;
  size_t begin = 0;
  for (const size_t end : job["cuts"]) {
    parser.Feed(reply.substr(begin, end - begin), pieces);
    begin = end;
  }
  parser.Feed(reply.substr(begin), pieces);
  parser.Finish(/*at_end_token=*/true, pieces);
  constexpr const char* kKinds[] = {"content", "reasoning", "name", "arguments"};
  Json result = Json::array();
  for (const auto& [kind, text] : pieces) result.push_back({kKinds[static_cast<int>(kind)], text});
  if (parser.cut_call()) result.push_back({"cut", ""});
  return result;
}

}  // namespace
}  // namespace iskra

int main() {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << iskra::ReadReply(iskra::Json::parse(line)) << '\n';
}
