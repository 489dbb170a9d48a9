#include "llm/grammar/formats.hpp"

#include <map>

#include "core/text.hpp"

namespace frit::llm::grammar {
namespace {

std::string date() {
  const std::string year = R"((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  return text("(", year, "-", day, R"(|(\d\d)", fourth, "|", fourth, "00)-02-29)");
}

// Eight groups, or fewer around a "::".
std::string ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : text("(", group, "(:", group, "){", least - 1, ",", most - 1, "})");
  };
  std::string forms = groups(8, 8);
  for (int before = 0; before < 8; ++before)
    forms += text("|", groups(before, before), "::", groups(1, 7 - before), before < 7 ? "?" : "");
  return forms;
}

std::string uuid(const std::string& version, const std::string& variant) {
  const std::string hex = "[0-9a-fA-F]";
  return text(hex, "{8}-", hex, "{4}-", version, hex, "{3}-", variant, hex, "{3}-", hex, "{12}");
}

std::map<std::string, std::string> all_formats() {
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string clock = R"(T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))";
  const std::string calendar = R"((\d{1,4}Y(\d{1,4}M(\d{1,6}D)?)?|\d{1,4}M(\d{1,6}D)?|\d{1,6}D))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  // Three labels of this length and a last one fit into the 253 characters of a name.
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,60}[a-zA-Z0-9])?";
  const std::string domain = text("(", label, R"(\.){1,3}[a-zA-Z]{2,24})");
  const std::string letter = R"(([a-zA-Z0-9._~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2}))";
  const std::string path = text(letter, R"(*(\?()", letter, R"(|\?)*)?(#()", letter, R"(|\?)*)?)");
  const std::string uri = text("[a-z][a-z0-9+.-]{0,15}://(", domain, "|localhost|", octet, R"((\.)", octet,
                               R"(){3})(:[1-9]\d{0,3})?(/)", path, ")?");
  std::map<std::string, std::string> formats{
      {"date", date()},
      {"time", time},
      {"date-time", text(date(), "T", time)},
      {"duration", text("P(", calendar, "(", clock, ")?|", clock, R"(|\d{1,4}W))")},
      {"email", text(R"([a-zA-Z0-9_%+'-]{1,20}(\.[a-zA-Z0-9_%+'-]{1,20}){0,2}@)", domain)},
      {"hostname", text(label, R"((\.)", label, "){0,3}")},
      {"ipv4", text(octet, R"((\.)", octet, "){3}")},
      {"ipv6", ipv6()},
      {"uri", uri},
      {"url", uri},
      {"uri-reference", text(uri, "|/([a-zA-Z0-9._~-]", path, ")?")},
      {"uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]")}};
  for (const char* version : {"1", "3", "4", "5", "6", "7", "8"})
    formats[text("uuid", version)] = uuid(version, "[89abAB]");
  formats["ipvanyaddress"] = text(formats["ipv4"], "|", formats["ipv6"]);
  for (const char* name : {"base64", "byte"})
    formats[name] = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?";
  for (auto& [name, pattern] : formats) pattern = text("^(", pattern, ")$");
  for (const char* name : {"binary", "directory-path", "file-path", "password", "path"}) formats[name] = "";
  return formats;
}

}  // namespace

std::optional<std::string> pattern_of_format(const std::string& name) {
  static const std::map<std::string, std::string> formats = all_formats();
  const auto found = formats.find(name);
  return found == formats.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace frit::llm::grammar
