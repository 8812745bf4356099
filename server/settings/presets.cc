#include "server/settings/presets.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "server/settings/ini.h"

namespace iskra {
namespace {

class PresetReader {
 public:
  explicit PresetReader(std::string_view file) : file_(file) {}

  // Keys above the first heading make a model called "default", if they name one.
  void AddTop(const IniSection& section) {
    if (section.lines.empty()) return;
    Preset preset = Read({"default", section.lines.front().number, section.lines});
    if (NamesModel(preset.layer)) {
      Add(std::move(preset));
      return;
    }
    for (const Assignment& assignment : preset.layer) {
      Warn(assignment.origin,
           "no effect above the first section; put it under [*] to apply it to every model");
    }
    result_.warnings.insert(result_.warnings.end(), preset.errors.begin(), preset.errors.end());
  }

  void AddSection(const IniSection& section) { Add(Read(section)); }

  PresetFile Finish() && {
    if (const auto shared = positions_.find("*"); shared != positions_.end()) {
      result_.shared = std::move(result_.models[shared->second]);
      result_.models.erase(result_.models.begin() + static_cast<ptrdiff_t>(shared->second));
    }
    return std::move(result_);
  }

 private:
  void Warn(std::string_view origin, std::string_view message) {
    result_.warnings.push_back(absl::StrCat(origin, ": ", message));
  }

  void Add(Preset preset) {
    const auto [position, is_new] = positions_.try_emplace(preset.name, result_.models.size());
    if (is_new) {
      result_.models.push_back(std::move(preset));
      return;
    }
    Preset& earlier = result_.models[position->second];
    Warn(preset.origin,
         absl::StrCat("section ", Quoted(preset.name), " replaces the one at ", earlier.origin));
    earlier = std::move(preset);
  }

  Preset Read(const IniSection& section) {
    Preset preset{section.name, absl::StrCat(file_, ":", section.line)};
    for (const IniLine& line : section.lines) {
      const absl::Status status = ReadLine(line, preset.layer);
      if (!status.ok()) preset.errors.emplace_back(status.message());
      if (!line.error.empty()) result_.syntax_errors.emplace_back(status.message());
    }
    return preset;
  }

  absl::Status ReadLine(const IniLine& line, Layer& layer) {
    const std::string place = absl::StrCat(file_, ":", line.number, ": ");
    if (!line.error.empty()) return absl::InvalidArgumentError(place + line.error);
    if (absl::EqualsIgnoreCase(line.key, "version")) return absl::OkStatus();

    const OptionIndex& options = StandardOptions();
    const std::optional<Spelling> spelling = options.FindLoosely(WithoutDashes(line.key));
    if (!spelling) {
      const std::optional<std::string> nearest = options.Nearest(WithoutDashes(line.key));
      return absl::InvalidArgumentError(
          absl::StrCat(place, "unknown key ", Quoted(line.key),
                       nearest ? absl::StrCat("; the nearest is ", WithoutDashes(*nearest))
                               : "; the keys are the flags of `iskra --help`"));
    }
    const std::string_view key = spelling->option->key();
    const std::string origin = place + line.key;
    if (const std::optional<Spelling> exact = options.Find(line.key);
        !exact || exact->option != spelling->option) {
      Warn(origin, absl::StrCat("read as ", spelling->negated ? "no-" : "", key));
    }
    if (spelling->option->scope == Scope::kServer) {
      Warn(origin, absl::StrCat("no effect in a preset file; pass --", key, " on the command line"));
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(Assignment assignment, Assign(*spelling, line.value, origin));
    if (const Assignment* earlier = FindAssignment(layer, key)) {
      Warn(origin, absl::StrCat("replaces ", earlier->origin));
      layer.erase(layer.begin() + (earlier - layer.data()));
    }
    layer.push_back(std::move(assignment));
    return absl::OkStatus();
  }

  std::string_view file_;
  PresetFile result_;
  std::map<std::string, size_t> positions_;  // In result_.models.
};

}  // namespace

absl::StatusOr<PresetFile> ParsePresets(std::string_view text, std::string_view file) {
  ASSIGN_OR_RETURN(const std::vector<IniSection> sections, ParseIni(text, file));
  PresetReader reader(file);
  reader.AddTop(sections.front());
  for (const IniSection& section : std::span(sections).subspan(1)) reader.AddSection(section);
  PresetFile presets = std::move(reader).Finish();
  if (sections.size() == 1 && sections.front().lines.empty())
    presets.warnings.push_back(absl::StrCat(file, ": the file has no settings"));
  // Without any heading, this is some other kind of file.
  if (sections.size() == 1 && !presets.syntax_errors.empty()) {
    return absl::InvalidArgumentError(presets.syntax_errors.front());
  }
  return presets;
}

absl::StatusOr<PresetFile> ReadPresets(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  return ParsePresets(text, path.string());
}

}  // namespace iskra
