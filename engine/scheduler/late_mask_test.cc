// Masks that are not there when their step needs them.
#include <future>

#include "engine/scheduler/step_loop_fixture.h"

namespace iskra {
namespace {

// The masks from one token on wait until the test opens the gate.
class GatedConstraint final : public TokenConstraint {
 public:
  GatedConstraint(int free_tokens, std::shared_future<void> gate)
      : free_tokens_(free_tokens), gate_(std::move(gate)) {}

  bool FillMask(std::span<const int32_t> drafts, std::span<uint32_t> mask) override {
    if (free_tokens_ <= 0) gate_.wait();
    return parity_.FillMask(drafts, mask);
  }
  void Accept(int32_t token) override {
    --free_tokens_;
    parity_.Accept(token);
  }

 private:
  int free_tokens_;
  std::shared_future<void> gate_;
  ParityConstraint parity_;
};

TEST_P(StepLoopTest, AStuckMaskHoldsUpNobodyElseAndChangesNoToken) {
  for (const auto& [free_tokens, drafting] :
       {std::pair(0, Drafting::kNone), {9, Drafting::kNone}, {9, Drafting::kItself}}) {
    Start(40, drafting, 24);
    std::promise<void> gate;
    const Client& stuck = Add({.prompt = std::vector<int32_t>(70, 3),
                               .choices = 2,
                               .max_tokens = 40,
                               .make_constraint = [free_tokens, opened = gate.get_future().share()] {
                                 return std::make_unique<GatedConstraint>(free_tokens, opened);
                               }});
    while (std::ssize(stuck.tokens) < free_tokens && clients_[1].tokens.size() < free_tokens) Run(1);
    const Client& neighbour = Add({.prompt = {4, 5}, .max_tokens = 100, .make_constraint = [] {
                                     return std::make_unique<ParityConstraint>();
                                   }});
    while (neighbour.endings.empty()) Run(1);
    EXPECT_LE(stuck.tokens.size(), free_tokens + 4);
    gate.set_value();
    Run();
    for (const Client& client : clients_) EXPECT_EQ(client.tokens, client.Expected());
    EXPECT_EQ(loop_->stats().used_cache_pages, 0);
  }
}

}  // namespace
}  // namespace iskra
