// How the reply to a request is read, and what it is held to.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/api/completion/call_checker.h"
#include "server/api/completion/completion_request.h"
#include "server/api/completion/prompt.h"
#include "server/grammar/reply_constraint.h"
#include "server/parsers/reply_parser.h"

namespace iskra {

// Each is null if there is nothing for it to do.
struct ReplyPlan {
  std::shared_ptr<const ParserOptions> parser;
  std::shared_ptr<const ConstraintOptions> constraint;
  std::shared_ptr<CallChecker> checker;  // The constraint works only while this lives.
};

// Compiles the grammar, which may take a while.
absl::StatusOr<ReplyPlan> PlanReply(const CompletionRequest& request, const ModelInput& input,
                                    const ModelProfile& model, const WorkBudget& budget);

}  // namespace iskra
