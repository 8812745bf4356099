#include "server/jinja/syntax/parser.h"

#include <algorithm>
#include <initializer_list>

#include "server/jinja/syntax/expression_parser.h"

namespace iskra::jinja {
namespace {

// Each takes over a kilobyte of stack. jinja2 itself stops short of this many.
constexpr int kMostOpenBlocks = 128;

Expr BlockText() { return {.kind = ExprKind::kName, .symbol = kBlockTextSymbol}; }

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(Tokenize(source)) {}

  Program Run() && {
    Body body;
    while (in_.Peek().kind != TokenKind::kEndOfTemplate) body.push_back(ParseStatement());
    return {std::move(body), in_.TakeNames()};
  }

 private:
  Statement ParseStatement() {
    Statement statement{.line = in_.Peek().line};
    if (in_.Accept("{{")) {
      statement.exprs.push_back(in_.ParseBareTuple());
      in_.Expect("}}");
    } else if (in_.Accept("{%")) {
      ParseTag(statement);
      in_.Expect("%}");
    } else {
      statement.exprs.push_back({.value = Value::String(in_.Next().text)});
    }
    return statement;
  }

  void ParseTag(Statement& statement) {
    if (in_.Accept("if")) return ParseIf(statement);
    if (in_.Accept("for")) return ParseFor(statement);
    if (in_.Accept("set")) return ParseSet(statement);
    if (in_.Accept("macro")) return ParseMacro(statement);
    if (in_.Accept("call")) return ParseCallBlock(statement);
    if (in_.Accept("filter")) return ParseFilterBlock(statement);
    if (in_.Accept("with")) return ParseWith(statement, "endwith");
    // Marks the assistant's text for training, and renders as a plain scope.
    if (in_.Accept("generation")) return ParseWith(statement, "endgeneration");
    const std::string& word = in_.Peek().text;
    if (!in_.At("break") && !in_.At("continue"))
      FailAt(statement.line, "unknown or misplaced tag '", word, "'");
    if (!in_loop_) FailAt(statement.line, "'", word, "' is outside a loop");
    statement.kind = in_.Next().text == "break" ? StatementKind::kBreak : StatementKind::kContinue;
  }

  // Adds a body that runs up to one of the tags in `ends`, whose word is returned. The last closes the
  // statement.
  std::string_view ParseBody(Statement& statement, std::initializer_list<std::string_view> ends) {
    in_.Accept(":");
    in_.Expect("%}");
    if (++open_blocks_ > kMostOpenBlocks) FailAt(statement.line, "blocks are nested too deeply");
    Body& body = statement.bodies.emplace_back();
    while (!in_.At("{%") ||
           std::ranges::none_of(ends, [&](std::string_view end) { return in_.At(end, 1); })) {
      if (in_.Peek().kind == TokenKind::kEndOfTemplate) {
        FailAt(statement.line, "this block has no '", *std::rbegin(ends), "'");
      }
      body.push_back(ParseStatement());
    }
    --open_blocks_;
    in_.Next();
    return in_.Next().text;
  }

  void ParseIf(Statement& statement) {
    statement.kind = StatementKind::kIf;
    std::string_view next = "elif";
    while (next == "elif") {
      statement.exprs.push_back(in_.ParseBareTuple());
      next = ParseBody(statement, {"elif", "else", "endif"});
    }
    if (next == "else") ParseBody(statement, {"endif"});
  }

  void ParseFor(Statement& statement) {
    statement.kind = StatementKind::kFor;
    Expr target = in_.ParseBareTuple(&ExpressionParser::ParseTarget);
    in_.Expect("in");
    statement.assignments.push_back(
        {std::move(target), in_.ParseBareTuple(&ExpressionParser::ParseUnconditional)});
    if (in_.Accept("if")) statement.exprs.push_back(in_.ParseExpression());
    statement.recursive = in_.Accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    const std::string_view next = ParseBody(statement, {"else", "endfor"});
    in_loop_ = was_in_loop;
    if (next == "else") ParseBody(statement, {"endfor"});
  }

  Expr ParseMoreFilters(Expr subject) {
    while (in_.Accept("|")) subject = in_.ParseFilter(std::move(subject));
    return subject;
  }

  void ParseSet(Statement& statement) {
    Expr target = in_.ParseBareTuple(&ExpressionParser::ParseTarget);
    const bool block = !in_.Accept("=");
    statement.kind = block ? StatementKind::kSetBlock : StatementKind::kSet;
    statement.assignments.push_back(
        {std::move(target), block ? ParseMoreFilters(BlockText()) : in_.ParseBareTuple()});
    if (block) ParseBody(statement, {"endset"});
  }

  void ParseFilterBlock(Statement& statement) {
    statement.kind = StatementKind::kFilterBlock;
    statement.exprs.push_back(ParseMoreFilters(in_.ParseFilter(BlockText())));
    ParseBody(statement, {"endfilter"});
  }

  void ParseWith(Statement& statement, std::string_view end) {
    statement.kind = StatementKind::kWith;
    while (!in_.At("%}")) {
      if (!statement.assignments.empty()) in_.Expect(",");
      Expr target = in_.ParseTarget();
      in_.Expect("=");
      statement.assignments.push_back({std::move(target), in_.ParseExpression()});
    }
    ParseBody(statement, {end});
  }

  void ParseParameters(Statement& statement) {
    in_.ParseCommaList(")", [&] {
      Expr name = in_.ParseVariable();
      Expr fallback = in_.Accept("=") ? in_.ParseExpression() : Expr{.value = Value::Undefined(name.value)};
      statement.assignments.push_back({std::move(name), std::move(fallback)});
    });
  }

  void ParseCallableBody(Statement& statement, std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    const int mentioned_before = in_.extras_mentioned();
    ParseBody(statement, {end});
    statement.takes_extras = in_.extras_mentioned() > mentioned_before;
    in_loop_ = was_in_loop;
  }

  void ParseMacro(Statement& statement) {
    statement.kind = StatementKind::kMacro;
    statement.exprs.push_back(in_.ParseVariable());
    in_.Expect("(");
    ParseParameters(statement);
    ParseCallableBody(statement, "endmacro");
  }

  void ParseCallBlock(Statement& statement) {
    statement.kind = StatementKind::kCallBlock;
    if (in_.Accept("(")) ParseParameters(statement);
    statement.exprs.push_back(in_.ParseExpression());
    if (statement.exprs[0].kind != ExprKind::kCall) FailAt(statement.line, "'call' needs a call of a macro");
    ParseCallableBody(statement, "endcall");
  }

  ExpressionParser in_;
  int open_blocks_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Program ParseProgram(std::string_view source) { return Parser(source).Run(); }

}  // namespace iskra::jinja
