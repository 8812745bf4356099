// What the Responses and Messages APIs have in common: a reply is a list of blocks, streamed one at a time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/api/completion/dialect.h"

namespace iskra {

struct ReplyBlock {
  enum class Kind : uint8_t { kReasoning, kText, kCall };

  Kind kind = Kind::kText;
  int index = 0;
  std::string text;  // Of a call, its arguments.
  std::string call_id;
  std::string name;
  bool cut = false;  // The reply reached its limit in this block.
};

struct BlockReply {
  std::string id;  // Random, without a prefix.
  std::string model;
  std::vector<ReplyBlock> blocks;
  ChoiceEnd end;
};

class BlockDialect : public Dialect {
 public:
  void Begin(const std::string& model_id) final;
  Json Whole(const std::vector<WholeChoice>& choices, const Usage& usage) final;

  void NoteUsage(const Usage& usage) final { reply_.end.usage = usage; }
  void Write(const TextDelta& delta, std::string& out) final;
  void Write(const ReasoningDelta& delta, std::string& out) final;
  void Write(const CallStart& call, std::string& out) final;
  void Write(const ArgumentsDelta& delta, std::string& out) final;
  void Write(const ChoiceEnd& end, std::string& out) final;
  void WriteEnd(const Usage& usage, std::string& out) final;
  void WriteError(const absl::Status& error, std::string& out) final;

 protected:
  // So far.
  const BlockReply& reply() const { return reply_; }

  virtual Json WholeReply() = 0;

  // A stream is Start; then Open, Deltas and Close for each block; then Finish. Failure ends it anywhere.
  virtual void WriteStart(std::string& out) = 0;
  virtual void WriteOpen(const ReplyBlock& block, std::string& out) = 0;
  virtual void WriteDelta(const ReplyBlock& block, const std::string& text, std::string& out) = 0;
  virtual void WriteClose(const ReplyBlock& block, std::string& out) = 0;
  virtual void WriteFinish(std::string& out) = 0;
  virtual void WriteFailure(const absl::Status& error, std::string& out) = 0;

 private:
  ReplyBlock& Add(ReplyBlock block);
  void SetEnd(const ChoiceEnd& end);
  void Open(ReplyBlock block, std::string& out);
  void Extend(ReplyBlock::Kind kind, const std::string& text, std::string& out);

  BlockReply reply_;
  bool started_ = false;
};

// A server-sent event whose name is also the `type` in its data.
std::string NamedEvent(std::string_view type, const Json& fields);

// A call's arguments, or an empty object if the call was cut.
Json ArgumentsObject(const std::string& arguments);

}  // namespace iskra
