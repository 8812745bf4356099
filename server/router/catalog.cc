#include "server/router/catalog.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "server/api/json/json.h"
#include "server/grammar/reply_grammar.h"
#include "server/router/model_folder.h"
#include "server/router/model_identity.h"
#include "server/settings/presets.h"

namespace iskra {
namespace {

struct Candidate {
  std::string source;
  Layer discovered;
  const Preset* section = nullptr;
};

using Candidates = std::map<std::string, Candidate>;

void Append(std::vector<std::string>& list, const std::vector<std::string>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

Layer DiscoveredLayer(const FoundModel& found) {
  Layer layer;
  for (const auto& [key, path] : {std::pair("model", found.model), std::pair("mmproj", found.mmproj),
                                  std::pair("model-draft", found.draft)}) {
    const std::optional<Spelling> spelling = StandardOptions().Find(key);
    CHECK(spelling.has_value());
    if (!path.empty()) layer.push_back({spelling->option, path, key});
  }
  return layer;
}

absl::StatusOr<Candidates> Discover(const ServerSettings& settings, const ModelBackend& backend) {
  Candidates candidates;
  for (const CachedModel& cached : backend.ListCached()) {
    candidates[cached.name] = {"cache", DiscoveredLayer({.model = cached.path})};
  }
  if (settings.models_dir.empty()) return candidates;
  ASSIGN_OR_RETURN(const std::vector<FoundModel> found, ScanModelFolder(settings.models_dir));
  for (const FoundModel& model : found) candidates[model.name] = {"models_dir", DiscoveredLayer(model)};
  return candidates;
}

// A section that names no file itself may spell a cached model's quant in full or reduced.
void AddSection(const Preset& section, Candidates& candidates) {
  const auto same_reduced = [&](const Candidates::value_type& other) {
    return other.second.section == nullptr && ReducedName(other.first) == ReducedName(section.name);
  };
  if (!candidates.contains(section.name) && !NamesModel(section.layer) &&
      std::ranges::count_if(candidates, same_reduced) == 1) {
    auto node = candidates.extract(std::ranges::find_if(candidates, same_reduced));
    node.key() = section.name;
    candidates.insert(std::move(node));
  }
  Candidate& candidate = candidates[section.name];
  candidate.source = "preset";
  candidate.section = &section;
  if (NamesModel(section.layer)) candidate.discovered.clear();
}

// An alias that every model had would reach none.
Layer WithoutAlias(Layer layer, std::vector<std::string>& warnings) {
  std::erase_if(layer, [&](const Assignment& assignment) {
    if (assignment.option->key() != "alias") return false;
    warnings.push_back(absl::StrCat(assignment.origin, ": no effect outside a model's own section"));
    return true;
  });
  return layer;
}

// Otherwise a mistake in it would fail every request that gives no format of its own.
absl::Status CheckDefaultFormat(const ModelSettings& settings, std::vector<std::string>& warnings) {
  const bool is_grammar = settings.json_schema.empty();
  const std::string& text = is_grammar ? settings.grammar : settings.json_schema;
  const std::string_view subject = is_grammar ? "the default grammar" : "the default JSON schema";
  const auto error = [&](const auto&... words) {
    return absl::InvalidArgumentError(absl::StrCat(subject, words...));
  };
  if (text.empty()) return absl::OkStatus();
  if (text.size() > kMaxGrammarBytes) return error(" is longer than ", kMaxGrammarBytes, " bytes");
  if (!IsUtf8(text) || absl::StrContains(text, '\0')) return error(" is not UTF-8 text; save it as UTF-8");
  Json schema;
  if (!is_grammar) {
    ASSIGN_OR_RETURN(schema, ParseJsonObject(text, subject));
  }
  const absl::StatusOr<std::string> keyword =
      CheckAnswerFormat({.schema = is_grammar ? nullptr : &schema, .gbnf = settings.grammar});
  if (!keyword.ok()) return error(" cannot be compiled: ", keyword.status().message());
  if (!keyword->empty())
    warnings.push_back(absl::StrCat(subject, " uses ", *keyword, ", which is not enforced"));
  return absl::OkStatus();
}

ModelInfo Describe(const std::string& id, const Layer& merged, std::vector<std::string> errors,
                   Catalog& catalog) {
  ResolvedSettings resolved = Resolve(merged);
  catalog.ignored_keys.insert(resolved.ignored.begin(), resolved.ignored.end());
  Append(errors, resolved.errors);
  if (const absl::Status format = CheckDefaultFormat(resolved.settings.model, resolved.notices); !format.ok())
    errors.emplace_back(format.message());
  return {.id = id,
          .settings = std::move(resolved.settings.model),
          .args = ToArguments(merged),
          .preset = absl::StrCat("[", id, "]\n", ToIniLines(merged)),
          .created = absl::ToUnixSeconds(absl::Now()),
          .error = absl::StrJoin(errors, "\n"),
          .warnings = std::move(resolved.notices)};
}

// A folder's drafter gives way to settings that say which drafter to look for.
Layer WithoutOverruledDraft(Layer discovered, const Layer& settings) {
  const DraftSettings draft = Resolve(settings).settings.model.draft;
  const auto is_drafter = [](const std::string& type) { return type.starts_with("draft-"); };
  if (!draft.hf_repo.empty() || std::ranges::any_of(draft.types, is_drafter))
    std::erase_if(discovered, [](const Assignment& found) { return found.origin == "model-draft"; });
  return discovered;
}

void AddModels(const CommandLine& command_line, const Preset& shared, const Candidates& candidates,
               Catalog& catalog) {
  const Layer environment = WithoutAlias(command_line.environment, catalog.warnings);
  const Layer common = WithoutAlias(shared.layer, catalog.warnings);
  const Layer flags = WithoutAlias(command_line.flags, catalog.warnings);
  const Preset no_section;
  for (const auto& [id, candidate] : candidates) {
    const Preset& section = candidate.section != nullptr ? *candidate.section : no_section;
    const Layer discovered =
        WithoutOverruledDraft(candidate.discovered, Merge({environment, common, section.layer, flags}));
    const Layer merged = Merge({environment, common, discovered, section.layer, flags});
    std::vector<std::string> errors = shared.errors;
    Append(errors, section.errors);
    if (errors.empty() && !NamesModel(merged)) {
      errors.push_back(absl::StrCat(section.origin,
                                    ": no model or hf-repo is given, and no model of this name is in ",
                                    "--models-dir or the download cache"));
    }
    catalog.models.push_back(Describe(id, merged, std::move(errors), catalog));
    catalog.models.back().source = candidate.source;
  }
}

void HideCachedDuplicates(const ModelBackend& backend, std::vector<ModelInfo>& models) {
  std::set<std::string> served;
  for (const ModelInfo& model : models) {
    if (!model.settings.dedup_cache_models || model.source == "cache") continue;
    if (const auto path = backend.Locate(model.settings); path.ok()) served.insert(ModelIdentity(*path));
  }
  for (ModelInfo& model : models)
    model.hidden = model.source == "cache" && served.contains(ModelIdentity(model.settings.model));
}

// Ids come before aliases, and aliases before reduced ids.
void IndexNames(Catalog& catalog, bool hidden) {
  auto models =
      catalog.models | std::views::filter([&](const ModelInfo& model) { return model.hidden == hidden; });
  for (const ModelInfo& model : models) catalog.names.try_emplace(model.id, model.id);
  std::multimap<std::string, std::string> reduced;
  for (ModelInfo& model : models) {
    reduced.emplace(ReducedName(model.id), model.id);
    for (const std::string& alias : model.settings.aliases) {
      const std::string& owner = catalog.names.try_emplace(alias, model.id).first->second;
      if (owner != model.id && model.error.empty()) {
        model.error = absl::StrCat("the alias '", alias, "' is already a name of '", owner, "'");
      }
    }
  }
  for (const auto& [name, id] : reduced) {
    if (reduced.count(name) == 1) catalog.names.try_emplace(name, id);
  }
}

std::string SingleModelId(const ModelSettings& settings) {
  if (!settings.aliases.empty()) return settings.aliases.front();
  if (settings.model.empty()) return settings.hf_repo;
  const std::filesystem::path path(settings.model);
  return path.has_filename() ? path.filename() : path.parent_path().filename();
}

absl::StatusOr<Catalog> SingleModelCatalog(const CommandLine& command_line) {
  Catalog catalog;
  const Layer merged = Merge({command_line.environment, command_line.flags});
  catalog.models.push_back(Describe(SingleModelId(command_line.settings.model), merged, {}, catalog));
  if (!catalog.models.back().error.empty()) return absl::InvalidArgumentError(catalog.models.back().error);
  catalog.models.back().source = "command_line";
  const ServerSettings& server = command_line.settings.server;
  if (!server.models_preset.empty() || !server.models_dir.empty()) {
    catalog.warnings.emplace_back(
        "--models-preset and --models-dir have no effect beside --model or --hf-repo");
  }
  return catalog;
}

absl::Status CheckAgainstSettings(const Catalog& catalog, const ServerSettings& settings) {
  std::set<std::string> startup_files;
  for (const ModelInfo& model : catalog.models) {
    const ModelSettings& own = model.settings;
    if (!model.loads_on_startup()) continue;
    startup_files.insert(own.model.empty() ? own.hf_repo + own.hf_file : ModelIdentity(own.model));
  }
  if (settings.models_max > 0 && std::cmp_greater(startup_files.size(), settings.models_max)) {
    return absl::InvalidArgumentError(absl::StrCat(
        startup_files.size(), " models have load-on-startup, but --models-max is ", settings.models_max));
  }
  if (!settings.default_model.empty() && !catalog.names.contains(settings.default_model)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--default-model: there is no model '", settings.default_model, "'"));
  }
  return absl::OkStatus();
}

}  // namespace

std::string ReducedName(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return std::string(name);
  return absl::StrCat(name.substr(0, colon + 1),
                      absl::AsciiStrToUpper(name.substr(name.find_last_of(":-.") + 1)));
}

absl::StatusOr<Catalog> BuildCatalog(const CommandLine& command_line, const ModelBackend& backend) {
  if (command_line.names_model()) return SingleModelCatalog(command_line);
  const ServerSettings& settings = command_line.settings.server;
  PresetFile presets;
  if (!settings.models_preset.empty()) {
    ASSIGN_OR_RETURN(presets, ReadPresets(settings.models_preset));
  }
  ASSIGN_OR_RETURN(Candidates candidates, Discover(settings, backend));
  for (const Preset& section : presets.models) AddSection(section, candidates);

  Catalog catalog{
      .warnings = presets.warnings,
      .ignored_keys = {command_line.ignored.begin(), command_line.ignored.end()},
      .file_errors = presets.shared.errors.empty() ? presets.syntax_errors : presets.shared.errors};
  AddModels(command_line, presets.shared, candidates, catalog);
  HideCachedDuplicates(backend, catalog.models);
  IndexNames(catalog, /*hidden=*/false);
  IndexNames(catalog, /*hidden=*/true);  // They get the names that are left.
  RETURN_IF_ERROR(CheckAgainstSettings(catalog, settings));
  return catalog;
}

}  // namespace iskra
