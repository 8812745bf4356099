// tokenize MODEL [add_special] [parse_special] [from_user]: the tokenizer of a GGUF file or a folder, for the
// Python tests. The first line of output is BOS, EOS (-1 for none) and the end tokens. Then each line of
// input, a text in hex, gets a line with its decoding in hex and its token ids.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "loader/files/gguf.h"
#include "loader/tokenizer/tokenizer.h"

namespace {

absl::StatusOr<iskra::Tokenizer> Load(const std::filesystem::path& path) {
  if (path.extension() != ".gguf") return iskra::Tokenizer::FromFolder(path);
  const absl::StatusOr<iskra::GgufMetadata> metadata = iskra::ReadGgufMetadata(path);
  if (!metadata.ok()) return metadata.status();
  return iskra::Tokenizer::FromGguf(*metadata);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  if (arguments.empty()) return 2;
  const absl::StatusOr<iskra::Tokenizer> tokenizer = Load(arguments.front());
  if (!tokenizer.ok()) {
    std::cerr << tokenizer.status().message() << '\n';
    return 1;
  }
  const iskra::EncodeOptions options = {.add_special = std::ranges::count(arguments, "add_special") > 0,
                                        .parse_special = std::ranges::count(arguments, "parse_special") > 0};
  std::cout << tokenizer->bos().value_or(-1) << ' ' << tokenizer->eos().value_or(-1) << ' '
            << absl::StrJoin(tokenizer->end_tokens(), " ") << '\n';
  std::string text;
  for (std::string line; std::getline(std::cin, line);) {
    if (!absl::HexStringToBytes(line, &text)) return 2;
    const std::vector<int32_t> tokens = std::ranges::contains(arguments, "from_user")
                                            ? tokenizer->Encode(iskra::PromptText{text, {{0, text.size()}}})
                                            : tokenizer->Encode(text, options);
    std::cout << absl::BytesToHexString(tokenizer->Decode(tokens)) << ' ' << absl::StrJoin(tokens, " ")
              << '\n';
  }
  return 0;
}
