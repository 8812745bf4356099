#include "server/router/sizing.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"

namespace iskra {
namespace {

constexpr int kLeastDefaultContext = 4096;  // A model that has no room for this is refused.
constexpr int64_t kPoolContexts = 8;
constexpr int64_t kPoolTokens = 32768;  // For models whose context is short.
constexpr int64_t kPoolShareOfBudget = 4;
constexpr int64_t kMostSparePages = 1 << 20;  // Each costs the host some bytes, however small the model is.

int64_t Pages(int64_t tokens) { return (tokens + kPageTokens - 1) / kPageTokens; }

void AddNotice(Sizing& sizing, std::string_view notice) {
  absl::StrAppend(&sizing.notice, sizing.notice.empty() ? "" : "; ", notice);
}

Sizing SizingFor(const ModelFile& file, EngineOptions options, int context, int64_t cache_pages) {
  options.context = context;
  options.cache_tokens = cache_pages * kPageTokens;
  return {options, file.Plan(options)};
}

// The largest count from `least` to `most` that fits, or `least`.
int64_t MostThatFits(int64_t least, int64_t most, absl::FunctionRef<bool(int64_t)> fits) {
  if (most > least && fits(most)) return most;
  while (least < most) {
    const int64_t middle = most - ((most - least) / 2);
    if (fits(middle)) {
      least = middle;
    } else {
      most = middle - 1;
    }
  }
  return least;
}

Sizing DefaultSizing(const ModelFile& file, const EngineOptions& options, int64_t budget, bool alone) {
  const int trained = file.meta().trained_context;
  const auto one_context = [&](int64_t pages) {
    return SizingFor(file, options, static_cast<int>(std::min<int64_t>(pages * kPageTokens, trained)), pages);
  };
  const int64_t pages =
      MostThatFits(Pages(std::min(trained, kLeastDefaultContext)), Pages(trained), [&](int64_t count) {
        const MemoryPlan plan = one_context(count).plan;
        return plan.total() + (alone ? 0 : plan.cache) <= budget;
      });
  Sizing sizing = one_context(pages);
  sizing.default_context = sizing.options.context;
  if (sizing.options.context < trained) {
    sizing.notice = absl::StrCat("the context is lowered from ", trained, " to ", sizing.options.context,
                                 " tokens to fit the memory budget of ", ReadableBytes(budget),
                                 alone ? "" : " with room for other models", "; ctx-size overrides this");
  }
  return sizing;
}

Sizing ExplicitSizing(const ModelFile& file, const EngineOptions& options, int64_t budget, bool alone) {
  const int trained = file.meta().trained_context;
  Sizing sizing{options, file.Plan(options)};
  sizing.default_context = DefaultSizing(file, options, budget, alone).default_context;
  if (options.context > trained) {
    sizing.notice =
        absl::StrCat("ctx-size ", options.context, " exceeds the context that the model declares, ", trained,
                     "; text beyond that may be poor");
  }
  return sizing;
}

MemoryPlan PlanWithPages(const ModelFile& file, const Sizing& least, int64_t pages) {
  return SizingFor(file, least.options, least.options.context, pages).plan;
}

// The most, up to `most`, that take at most `bytes` beyond `least`.
int64_t PagesWithin(const ModelFile& file, const Sizing& least, int64_t most, int64_t bytes) {
  return MostThatFits(Pages(least.options.context), most, [&](int64_t count) {
    return PlanWithPages(file, least, count).total() <= least.plan.total() + bytes;
  });
}

// One context of the default length, and several within a share of the budget and half of what that one
// leaves.
int64_t DefaultPages(const ModelFile& file, const Sizing& least, int64_t budget, int64_t spare) {
  const int context = std::max(least.options.context, least.default_context);
  const MemoryPlan one = PlanWithPages(file, least, Pages(context));
  const int64_t left = least.plan.total() + spare - one.total();
  const int64_t bytes = std::min(budget / kPoolShareOfBudget, one.cache + (left / 2));
  const int64_t tokens = std::max(context * kPoolContexts, kPoolTokens);
  return MostThatFits(Pages(context), tokens / kPageTokens,
                      [&](int64_t count) { return PlanWithPages(file, least, count).cache <= bytes; });
}

}  // namespace

int WantedContext(const ModelSettings& settings, int trained_context) {
  return settings.context > 0 ? settings.context : trained_context;
}

EngineOptions OneContextOptions(const ModelSettings& settings, int trained_context) {
  const int context = WantedContext(settings, trained_context);
  EngineOptions options{.context = context,
                        .cache_tokens = Pages(context) * kPageTokens,
                        .chunk_tokens = settings.chunk_tokens,
                        .cache_types = settings.cache_types()};
  if (settings.parallel > 0) options.max_sequences = options.least_sequences = settings.parallel;
  return options;
}

absl::StatusOr<Sizing> LeastSizing(const ModelFile& file, const ModelSettings& settings,
                                   DraftingOptions draft, int64_t budget, bool alone) {
  EngineOptions options = OneContextOptions(settings, file.meta().trained_context);
  options.draft = std::move(draft);
  const auto size = [&] {
    return settings.context > 0 ? ExplicitSizing(file, options, budget, alone)
                                : DefaultSizing(file, options, budget, alone);
  };
  Sizing sizing = size();
  if (sizing.plan.total() > budget && options.draft.source != nullptr) {
    const std::string reason = absl::StrCat("with it the model needs ", DescribePlan(sizing.plan),
                                            ", but the memory budget is ", ReadableBytes(budget));
    options.draft.source = nullptr;
    sizing = size();
    LeaveOutDraft(sizing, reason);
  }
  if (sizing.plan.total() <= budget) return sizing;
  const bool cache_is_the_cause = sizing.plan.total() - sizing.plan.cache < budget;
  const char* advice = sizing.plan.sequences > 0 ? "; lower ctx-size or parallel" : "; lower ctx-size";
  return absl::ResourceExhaustedError(absl::StrCat("it needs ", DescribeSizing(sizing),
                                                   ", but the memory budget is ", ReadableBytes(budget),
                                                   cache_is_the_cause ? advice : ""));
}

Sizing WithSpareCache(const ModelFile& file, const ModelSettings& settings, Sizing least, int64_t budget,
                      int64_t spare) {
  const int context = least.options.context;
  const int64_t asked = int64_t{settings.cache_ram_mib} << 20;
  const int64_t wanted = settings.cache_ram_mib < 0
                             ? DefaultPages(file, least, budget, spare)
                             : PagesWithin(file, least, Pages(context) + kMostSparePages, asked);
  Sizing sizing = SizingFor(file, least.options, context, PagesWithin(file, least, wanted, spare));
  sizing.notice = std::move(least.notice);
  if (asked > spare) {
    AddNotice(sizing, absl::StrCat("cache-ram is lowered from ", ReadableBytes(asked), " to the ",
                                   ReadableBytes(spare), " that are free"));
  }
  return sizing;
}

absl::StatusOr<Sizing> FirstSizing(const ModelFile& file, const ModelSettings& settings,
                                   DraftingOptions draft, int64_t budget, bool alone) {
  ASSIGN_OR_RETURN(const Sizing least, LeastSizing(file, settings, std::move(draft), budget, alone));
  return WithSpareCache(file, settings, least, budget, budget - least.plan.total());
}

void LeaveOutDraft(Sizing& sizing, std::string_view reason) {
  sizing.options.draft.source = nullptr;
  AddNotice(sizing, absl::StrCat("the draft is left out: ", reason));
}

std::string DescribePlan(const MemoryPlan& plan) {
  const std::string draft = plan.draft_weights > 0 ? ", draft " + ReadableBytes(plan.draft_weights) : "";
  return absl::StrCat(ReadableBytes(plan.total()), " (weights ", ReadableBytes(plan.weights), draft,
                      ", cache ", ReadableBytes(plan.cache), ", workspace ", ReadableBytes(plan.workspace),
                      ")");
}

std::string DescribeSizing(const Sizing& sizing) {
  const int sequences = sizing.plan.sequences;
  return absl::StrCat(
      DescribePlan(sizing.plan), " for a context of ", sizing.options.context, " and a cache of ",
      sizing.options.cache_tokens, " tokens",
      sequences > 0 ? absl::StrCat(", with states for ", sequences, " requests at once") : "");
}

}  // namespace iskra
