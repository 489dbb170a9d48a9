// A template is refused with `ValueError`, or gives UTF-8.
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/utf8.hpp"
#include "frit/error.hpp"
#include "llm/templates/jinja.hpp"

using namespace frit::llm;

void read_chat_template(const std::filesystem::path& path) {
  static const jinja::Value variables = jinja::from_json("the variables", R"({"messages": [
      {"role": "user", "content": " Grüße, <b>\n"},
      {"role": "assistant", "content": "", "tool_calls": [{"function": {"arguments": {"a": [1, 2.5, null]}}}]}]})");
  std::ifstream file(path, std::ios::binary);
  const std::string source(std::istreambuf_iterator<char>(file), {});
  try {
    if (!frit::is_utf8(jinja::Template(source).render(*variables.as<jinja::Dict>()).bytes())) std::abort();
  } catch (const frit::ValueError&) {
    return;
  }
}
