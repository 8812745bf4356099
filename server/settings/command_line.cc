#include "server/settings/command_line.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "loader/files/file.h"

namespace iskra {
namespace {

absl::StatusOr<Layer> ReadEnvironment(const EnvironmentReader& environment) {
  Layer layer;
  for (const Option& option : AllOptions()) {
    for (const auto& [name, spelling] : VariablesOf(option)) {
      const char* value = environment(name.c_str());
      // Compose files leave a variable empty to mean that it is not set.
      if (value == nullptr || *value == '\0') continue;
      ASSIGN_OR_RETURN(Assignment assignment, Assign(spelling, value, name));
      layer.push_back(std::move(assignment));
    }
  }
  return layer;
}

// Reads "--flag", "--flag value" or "--flag=value" from the front of `rest`.
absl::StatusOr<Assignment> TakeFlag(const OptionIndex& index, std::span<const std::string>& rest) {
  const std::vector<std::string> parts = absl::StrSplit(rest.front(), absl::MaxSplits('=', 1));
  rest = rest.subspan(1);
  const std::string& flag = parts.front();
  const std::string key = absl::StrReplaceAll(WithoutDashes(flag), {{"_", "-"}});
  const std::optional<Spelling> spelling = index.Find(key);
  if (!spelling) {
    const std::optional<std::string> nearest = index.Nearest(key);
    return absl::InvalidArgumentError(
        absl::StrCat("unknown flag ", Quoted(flag),
                     nearest ? "; the nearest is " + *nearest : "; `iskra --help` lists the flags"));
  }
  if (parts.size() == 2) return Assign(*spelling, parts.back(), flag);

  const bool value_omitted =
      spelling->option->value.starts_with('[') && (rest.empty() || rest[0].starts_with('-'));
  if (spelling->option->is_switch() || value_omitted) return Assign(*spelling, "on", flag);
  if (rest.empty())
    return absl::InvalidArgumentError(absl::StrCat(flag, " needs a value: ", spelling->option->value));
  return Assign(*spelling, std::exchange(rest, rest.subspan(1)).front(), flag);
}

std::string Wrapped(std::string_view text, size_t indent) {
  constexpr size_t kWidth = 118;
  std::string lines;
  size_t column = indent;
  for (const std::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (column + word.size() > kWidth) {
      absl::StrAppend(&lines, "\n", std::string(indent, ' '));
      column = indent;
    }
    absl::StrAppend(&lines, column == indent ? "" : " ", word);
    column += word.size() + 1;
  }
  return lines + "\n";
}

std::string HelpEntry(const Option& option) {
  constexpr size_t kHelpColumn = 40;
  std::string entry =
      absl::StrCat("  ", absl::StrReplaceAll(option.flags, {{" !", " / "}, {" ", ", "}}), " ", option.value);
  if (entry.size() >= kHelpColumn) {
    absl::StrAppend(&entry, "\n", std::string(kHelpColumn, ' '));
  } else {
    entry.resize(kHelpColumn, ' ');
  }
  std::string help(option.help);
  if (!option.variables.empty()) absl::StrAppend(&help, " [", option.variables, "]");
  return entry + Wrapped(help, kHelpColumn);
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(std::span<const std::string> arguments,
                                             std::span<const Option> own_options,
                                             const EnvironmentReader& environment) {
  const OptionIndex index(own_options);
  CommandLine line;
  while (!arguments.empty()) {
    const std::string& argument = arguments.front();
    line.help = argument == "-h" || argument == "--help" || argument == "--usage";
    line.version = argument == "--version";
    if (line.help || line.version) return line;
    if (argument.starts_with('-')) {
      ASSIGN_OR_RETURN(Assignment assignment, TakeFlag(index, arguments));
      line.flags.push_back(std::move(assignment));
    } else {
      line.operands.push_back(argument);
      arguments = arguments.subspan(1);
    }
  }
  ASSIGN_OR_RETURN(line.environment, ReadEnvironment(environment));
  static_cast<ResolvedSettings&>(line) = Resolve(Merge({line.environment, line.flags}));
  if (!line.errors.empty()) return absl::InvalidArgumentError(absl::StrJoin(line.errors, "; "));
  return line;
}

std::string OptionsHelp(std::span<const Option> options) {
  std::string help;
  std::string listed;  // The flags of a group that has no help lines.
  std::string_view group;
  const auto end_group = [&] {
    if (!listed.empty()) absl::StrAppend(&help, "  ", Wrapped(std::exchange(listed, ""), 2));
  };
  for (const Option& option : options) {
    if (option.group != group) {
      end_group();
      group = option.group;
      absl::StrAppend(&help, "\n", group, ":\n");
    }
    if (option.handling == Handling::kHonoured) {
      help += HelpEntry(option);
    } else {
      absl::StrAppend(&listed, " --", option.key());
    }
  }
  end_group();
  return help;
}

}  // namespace iskra
