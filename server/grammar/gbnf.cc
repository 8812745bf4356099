#include "server/grammar/gbnf.h"

#include <pthread.h>

#include <algorithm>
#include <stdexcept>
#include <variant>

#include "absl/strings/escaping.h"
#include "nlohmann/json.hpp"
#include "server/grammar/grammar.h"
#include "spdlog/spdlog.h"
#include "xgrammar/compiler.h"
#include "xgrammar/matcher.h"

namespace iskra {
namespace {

constexpr size_t kMaxMessageBytes = 400;  // xgrammar's messages may quote a whole grammar.
constexpr int64_t kRuleCacheBytes = int64_t{64} << 20;

// xgrammar recurses over brackets and references. This is room for as many as fit in kMaxGrammarBytes, and
// only the pages that are used take memory.
constexpr size_t kStackBytes = size_t{1} << 30;

absl::Status RunOnDeepStack(WorkBudget budget, absl::FunctionRef<void()> work) {
  absl::Status status;
  auto run = [&] { status = budget.Run(work); };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const auto start = [](void* function) -> void* {
    (*static_cast<decltype(run)*>(function))();
    return nullptr;
  };
  const int error = pthread_create(&thread, &attributes, start, &run);
  pthread_attr_destroy(&attributes);
  if (error != 0) return absl::UnavailableError("cannot start a thread; try again shortly");
  pthread_join(thread, nullptr);
  return {status.code(), status.message().substr(0, kMaxMessageBytes)};
}

std::string StructuralTag(const std::vector<std::string>& openings, std::string_view source) {
  using Json = nlohmann::ordered_json;
  Json opening = {{"type", "or"}};
  for (const std::string& text : openings)
    opening["elements"].push_back({{"type", "const_string"}, {"value", text}});
  const Json elements = Json::array({opening, {{"type", "grammar"}, {"grammar", source}}});
  return Json{{"type", "structural_tag"}, {"format", {{"type", "sequence"}, {"elements", elements}}}}.dump();
}

}  // namespace

std::shared_ptr<const xgrammar::TokenizerInfo> GbnfVocabulary(const Tokenizer& tokenizer) {
  std::vector<std::string> tokens;  // No grammar allows an empty one.
  tokens.reserve(tokenizer.size());
  for (int32_t token = 0; token < tokenizer.size(); ++token)
    tokens.emplace_back(ParsedBytes(tokenizer, token));
  return std::make_shared<const xgrammar::TokenizerInfo>(tokens, xgrammar::VocabType::RAW, tokenizer.size(),
                                                         tokenizer.end_tokens());
}

absl::StatusOr<Gbnf> CompileGbnf(const std::vector<std::string>& openings, std::string_view source,
                                 const xgrammar::TokenizerInfo& vocabulary, WorkBudget budget) {
  Gbnf gbnf;
  const absl::Status status = RunOnDeepStack(std::move(budget), [&] {
    xgrammar::GrammarCompiler compiler(vocabulary, /*max_threads=*/1, true, kRuleCacheBytes);
    gbnf.grammar = std::make_shared<const xgrammar::CompiledGrammar>(
        compiler.CompileStructuralTag(StructuralTag(openings, source)));
  });
  if (!status.ok()) return status;
  gbnf.bytes = gbnf.grammar->MemorySizeBytes();
  return gbnf;
}

absl::Status CheckGbnf(std::string_view source) {
  return RunOnDeepStack({}, [&] {
    const auto result = xgrammar::Grammar::FromStructuralTag(StructuralTag({""}, source));
    if (const auto* error = std::get_if<xgrammar::StructuralTagError>(&result))
      std::visit([](const std::exception& cause) { throw std::runtime_error(cause.what()); }, *error);
  });
}

GbnfMatcher::GbnfMatcher(const Gbnf& gbnf)
    : matcher_(std::make_unique<xgrammar::GrammarMatcher>(*gbnf.grammar)),
      vocabulary_size_(gbnf.grammar->GetTokenizerInfo().GetVocabSize()) {}

GbnfMatcher::~GbnfMatcher() = default;

void GbnfMatcher::Allow(std::span<uint32_t> mask) {
  int64_t words = xgrammar::GetBitmaskSize(vocabulary_size_);
  std::vector<uint32_t> own(words);
  DLTensor tensor = {.data = own.data(),
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = xgrammar::GetBitmaskDLType(),
                     .shape = &words};
  matcher_->FillNextTokenBitmask(&tensor);
  // A model's vocabulary is often padded beyond its tokenizer's.
  if (vocabulary_size_ % 32 != 0) own.back() &= (1U << (vocabulary_size_ % 32)) - 1;
  for (size_t i = 0; i < std::min(mask.size(), own.size()); ++i) mask[i] |= own[i];
}

bool GbnfMatcher::Accept(std::string_view text) { return matcher_->AcceptString(std::string(text)); }

void GbnfMatcher::RollBack(int texts) {
  if (texts > 0) matcher_->Rollback(texts);
}

}  // namespace iskra

// XGRAMMAR_LOG_CUSTOMIZE and the patch leave these to us.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& message) {
  spdlog::warn("grammar: {}", absl::Utf8SafeCEscape(message.substr(0, iskra::kMaxMessageBytes)));
}

void Spend(long bytes) { iskra::Spend(bytes); }
void NoteParser(long bytes) { iskra::NoteHeld(bytes); }

}  // namespace xgrammar
