#include "server/grammar/grammar.h"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/parsers/syntax.h"
#include "spdlog/spdlog.h"
#include "xgrammar/compiler.h"
#include "xgrammar/matcher.h"

namespace iskra {
namespace {

constexpr size_t kCacheBytes = size_t{192} << 20;
constexpr size_t kLeastEntryBytes = 1 << 20;  // So that the list stays short.
constexpr int64_t kCompilerBytes = int64_t{64} << 20;
constexpr size_t kMaxMessageBytes = 400;  // xgrammar's messages may quote a whole schema.

// Of CPU time. A usual mask takes under a millisecond.
constexpr std::chrono::seconds kMaskReserve{2};
constexpr std::chrono::milliseconds kMaskAllowance{100};

// The matcher keeps its states for every byte of the reply. A JSON list of digits, the dearest usual text,
// takes 1.3 KB a byte, and half as much again while a vector moves.
constexpr int64_t kMatcherReserve = 32 << 20;
constexpr int64_t kMatcherAllowance = 4 << 10;

std::string StructuralTag(const std::string& format) {
  return absl::StrCat(R"({"type":"structural_tag","format":)", format, "}");
}

absl::Status Shortened(const absl::Status& status) {
  return {status.code(), status.message().substr(0, kMaxMessageBytes)};
}

xgrammar::TokenizerInfo Vocabulary(const Tokenizer& tokenizer) {
  std::vector<std::string> tokens;  // No grammar allows an empty one.
  tokens.reserve(tokenizer.size());
  for (int32_t token = 0; token < tokenizer.size(); ++token)
    tokens.emplace_back(ParsedBytes(tokenizer, token));
  return {tokens, xgrammar::VocabType::RAW, tokenizer.size(), tokenizer.end_tokens()};
}

}  // namespace

std::string_view ParsedBytes(const Tokenizer& tokenizer, int32_t token) {
  const std::string_view bytes = tokenizer.TokenBytes(token);
  return !tokenizer.IsControl(token) || (IsSyntaxToken(bytes) && !tokenizer.IsEnd(token)) ? bytes : "";
}

absl::StatusOr<Grammar> GrammarCompiler::Compile(const Tokenizer& tokenizer, const std::string& format,
                                                 std::string_view scope, WorkBudget& budget) {
  const std::string key = absl::StrCat(scope.size(), ":", scope, format);
  if (auto known = Find(key)) return *std::move(known);
  std::shared_ptr<xgrammar::GrammarCompiler> compiler = TakeCompiler(tokenizer, scope);
  Grammar grammar;
  const absl::Status status = Shortened(budget.Run([&] {
    grammar = std::make_shared<const xgrammar::CompiledGrammar>(
        compiler->CompileStructuralTag(StructuralTag(format)));
  }));
  if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)) Keep(key, status);
  RETURN_IF_ERROR(status);
  Keep(key, grammar);
  const std::scoped_lock lock(mutex_);
  idle_.swap(compiler);
  idle_scope_ = scope;
  return grammar;
}

std::optional<absl::StatusOr<Grammar>> GrammarCompiler::Find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found);
  return found->result;
}

void GrammarCompiler::Keep(const std::string& key, const absl::StatusOr<Grammar>& result) {
  const size_t bytes = key.size() + (result.ok() ? (*result)->MemorySizeBytes() : 0);
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
  entries_.push_front({key, result, std::max(bytes, kLeastEntryBytes)});
  size_t total = 0;
  entries_.erase(std::find_if(std::next(entries_.begin()), entries_.end(),
                              [&](const Entry& entry) { return (total += entry.bytes) > kCacheBytes; }),
                 entries_.end());
}

// A compiler serves one run at a time, because a run that is stopped may leave it broken.
std::shared_ptr<xgrammar::GrammarCompiler> GrammarCompiler::TakeCompiler(const Tokenizer& tokenizer,
                                                                         std::string_view scope) {
  const std::scoped_lock lock(mutex_);
  if (idle_ != nullptr && idle_scope_ == scope) return std::move(idle_);
  if (vocabulary_ == nullptr)
    vocabulary_ = std::make_shared<const xgrammar::TokenizerInfo>(Vocabulary(tokenizer));
  return std::make_shared<xgrammar::GrammarCompiler>(*vocabulary_, /*max_threads=*/1, true, kCompilerBytes);
}

absl::Status CheckFormat(const std::string& format, WorkBudget& budget) {
  return Shortened(budget.Run([&] {
    const auto result = xgrammar::Grammar::FromStructuralTag(StructuralTag(format));
    if (const auto* error = std::get_if<xgrammar::StructuralTagError>(&result))
      std::visit([](const std::exception& cause) { throw std::runtime_error(cause.what()); }, *error);
  }));
}

GrammarMatcher::GrammarMatcher(const Grammar& grammar)
    : grammar_(grammar),
      matcher_(std::make_unique<xgrammar::GrammarMatcher>(*grammar)),
      time_left_(kMaskReserve),
      memory_left_(kMatcherReserve) {}

GrammarMatcher::~GrammarMatcher() = default;

// Returns false if the matcher has given up, now or before.
bool GrammarMatcher::WithinLimits(absl::FunctionRef<void()> work) {
  if (matcher_ == nullptr) return false;
  const std::chrono::nanoseconds start = ThreadCpuTime();
  absl::Status status = RunWithinMemory(memory_left_, work);
  time_left_ -= ThreadCpuTime() - start;
  if (time_left_.count() < 0) status.Update(absl::ResourceExhaustedError("its masks take too long"));
  if (status.ok()) return true;
  spdlog::warn("a grammar failed: {}", absl::Utf8SafeCEscape(Shortened(status).message()));
  matcher_.reset();
  return false;
}

void GrammarMatcher::FillMask(std::span<uint32_t> mask) {
  const int vocabulary = grammar_->GetTokenizerInfo().GetVocabSize();
  int64_t words = xgrammar::GetBitmaskSize(vocabulary);
  std::vector<uint32_t> longer(std::ssize(mask) < words ? words : 0);
  DLTensor tensor = {.data = longer.empty() ? mask.data() : longer.data(),
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = xgrammar::GetBitmaskDLType(),
                     .shape = &words};
  time_left_ = std::min<std::chrono::nanoseconds>(time_left_ + kMaskAllowance, kMaskReserve);
  if (!WithinLimits([&] { matcher_->FillNextTokenBitmask(&tensor); })) {
    std::ranges::fill(mask, 0);
  } else if (longer.empty()) {  // A model's vocabulary is often padded beyond its tokenizer's.
    std::ranges::fill(mask.subspan(words), 0);
    if (vocabulary % 32 != 0) mask[words - 1] &= (1U << (vocabulary % 32)) - 1;
  } else {
    std::copy_n(longer.begin(), mask.size(), mask.begin());
  }
}

bool GrammarMatcher::Advance(size_t bytes, absl::FunctionRef<bool()> accept) {
  bool accepted = false;
  if (WithinLimits([&] { accepted = accept(); }) && !accepted) return false;
  memory_left_ += kMatcherAllowance * step_bytes_.emplace_back(bytes);
  return true;
}

bool GrammarMatcher::Accept(int32_t token) {
  const size_t bytes = grammar_->GetTokenizerInfo().GetDecodedVocab()[token].size();
  return Advance(bytes, [&] { return matcher_->AcceptToken(token); });
}

bool GrammarMatcher::AcceptText(std::string_view text) {
  return Advance(text.size(), [&] { return matcher_->AcceptString(std::string(text)); });
}

void GrammarMatcher::RollBackTo(int steps) {
  if (steps == this->steps()) return;
  WithinLimits([&] { matcher_->Rollback(this->steps() - steps); });
  for (; this->steps() > steps; step_bytes_.pop_back())
    memory_left_ -= kMatcherAllowance * step_bytes_.back();
}

}  // namespace iskra

// The library is built with XGRAMMAR_LOG_CUSTOMIZE, which leaves these two to us.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/,
                    const std::string& message) try {
  iskra::NoteWarning();
  spdlog::warn("grammar: {}", absl::Utf8SafeCEscape(message.substr(0, iskra::kMaxMessageBytes)));
} catch (const std::bad_alloc&) {
  return;  // The run is being stopped, and the caller is a destructor.
}

}  // namespace xgrammar
