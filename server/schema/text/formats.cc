#include "server/schema/text/formats.h"

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace iskra::schema {
namespace {

struct KnownFormat {
  std::string pattern;
  int max_length = kUnlimited;
  std::optional<StringSet> strings;  // Built on first use.
};

// Eight groups, of which "::" stands for at least one.
std::string Ipv6Pattern(const std::string& ipv4) {
  const auto groups = [](int min, int max) {
    return absl::StrCat("([0-9a-fA-F]{1,4}:){", min, ",", max, "}");
  };
  const std::string group = "[0-9a-fA-F]{1,4}";
  std::vector<std::string> forms = {groups(7, 7) + group, groups(6, 6) + ipv4};
  for (int before = 0; before <= 7; ++before) {
    const std::string start = before == 0 ? "::" : groups(before, before) + ":";
    forms.push_back(start);
    if (before <= 6) forms.push_back(start + groups(0, 6 - before) + group);
    if (before <= 5) forms.push_back(start + groups(0, 5 - before) + ipv4);
  }
  return absl::StrJoin(forms, "|");
}

std::map<std::string_view, KnownFormat> KnownFormats() {
  const std::string date =
      R"re((?!0000)(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))re"
      R"re(|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29))re";
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string clock = R"(T(?=\d)(\d{1,9}H)?(\d{1,9}M)?(\d{1,9}S)?)";
  const std::string duration = R"(P(?=.)(\d{1,4}Y)?(\d{1,4}M)?(\d{1,6}D)?()" + clock + R"()?|P\d{1,6}W)";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = "(" + octet + R"(\.){3})" + octet;

  // Two hyphens after a label's second character mark an encoded name, and a last label is no number.
  const std::string label = "(?!..--)[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  const std::string hostname = R"((?!(.*\.)?\d+$))" + label + R"((\.)" + label + ")*";
  const std::string atom = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
  const std::string email = atom + R"((\.)" + atom + R"()*@([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*\.)+[a-zA-Z]{2,})";

  // RFC 3986, or with `more` RFC 3987.
  const auto reference = [&](const std::string& more, bool relative) {
    const auto text = [&](const char* marks) {
      return absl::StrCat(R"(([\w.~!$&'()*+,;=)", marks, more, "-]|%[0-9a-fA-F]{2})");
    };
    const std::string port = R"((:\d{1,4}|:[1-5]\d{4}|:6[0-4]\d{3}|:65[0-4]\d\d|:655[0-2]\d|:6553[0-5])?)";
    const std::string host = "(" + text("") + R"(+|\[()" + Ipv6Pattern(ipv4) + R"()\]))";
    const std::string path = "(/" + text(":@/") + "*)?";
    const std::string rooted =
        "//((" + text(":") + "+@)?" + host + port + "|(?=/))" + path + "|(?!//)(?=/)" + path;
    std::string start = "[a-zA-Z][a-zA-Z0-9+.-]*:(" + rooted + "|" + text(":@") + "+" + path + ")";
    if (relative) start += "|" + rooted + "|(" + text("@") + "+" + path + ")?";
    return "(" + start + R"()(\?)" + text(":@/?") + "*)?(#" + text(":@/?") + "*)?";
  };
  const std::string international = R"(\u00A0-\uD7FF\uF900-\uFDCF)";
  const std::string variable = R"(\w+(\.\w+)*(:[1-9]\d{0,2}|\*)?)";
  const std::string pointer = "(/([^~/]|~[01])*)*";

  // Expressions that mean the same everywhere, with groups that are not nested.
  const std::string escape = R"(\\[dDsSwWnrt.*+?^$(){}|[\]\\/])";
  const std::string bracket =
      R"(\[\^?(a-z|A-Z|0-9|1-9|a-f|A-F|[\w .,:;!?@#%*+=/$(){}]|)" + escape + R"()+-?\])";
  const std::string repeat = R"((([*+?]|\{\d{1,3},?\}|\{[01],[1-9]\d?\}|\{\d,[1-9]\d\})\??)?)";
  const std::string piece =
      R"((([^\\^$*+?()[\]{}|]|)" + escape + "|" + bracket + ")" + repeat + R"(|[$^|]|\\b))";
  const std::string regex = "(" + piece + R"(|\((\?:)?)" + piece + R"(*\))" + repeat + ")*";

  return {{"date", {date}},
          {"time", {time}},
          {"date-time", {date + "T" + time}},
          {"duration", {duration}},
          {"email", {email, 254}},
          {"idn-email", {email, 254}},
          {"hostname", {hostname, 253}},
          {"idn-hostname", {hostname, 253}},
          {"ipv4", {ipv4}},
          {"ipv6", {Ipv6Pattern(ipv4)}},
          {"uri", {reference("", false)}},
          {"uri-reference", {reference("", true)}},
          {"iri", {reference(international, false)}},
          {"iri-reference", {reference(international, true)}},
          {"uri-template",
           {R"(([\w!#$&()*+,./:;=?@[\]~-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?)" + variable + "(," + variable +
            R"()*\})*)"}},
          {"uuid", {"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"}},
          {"json-pointer", {pointer}},
          {"relative-json-pointer", {R"((0|[1-9][1-9]?\d?)(#|)" + pointer + ")"}},
          {"regex", {regex}}};
}

}  // namespace

const StringSet* FormatStrings(std::string_view name) {
  static std::map<std::string_view, KnownFormat> formats = KnownFormats();
  static std::mutex mutex;
  const auto found = formats.find(name);
  if (found == formats.end()) return nullptr;
  KnownFormat& format = found->second;
  const std::scoped_lock lock(mutex);
  if (!format.strings) format.strings = {PatternDfa("^(" + format.pattern + ")$"), 0, format.max_length};
  return &*format.strings;
}

}  // namespace iskra::schema
