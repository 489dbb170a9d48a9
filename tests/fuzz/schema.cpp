// A schema is refused with `ValueError`, or any walk through its masks goes on until it has spelled JSON.
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "frit/error.hpp"
#include "llm/grammar/matcher.hpp"

using namespace frit::llm;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void walk(const Tokenizer& tokenizer, const Grammar& grammar, std::minstd_rand random) {
  constexpr Token end = 0;
  const std::int64_t vocabulary = tokenizer.vocab_size();
  GrammarMatcher matcher(grammar, {end}, vocabulary);
  std::vector<std::uint32_t> mask((vocabulary + 31) / 32);
  const auto is_allowed = [&](Token token) { return (mask[token / 32] >> (token % 32) & 1U) != 0; };
  Tokens ids;
  for (int step = 0; step < 60; ++step) {
    matcher.fill_mask(mask);
    Tokens allowed;
    for (Token token = 0; token < vocabulary; ++token) {
      if (is_allowed(token)) allowed.push_back(token);
    }
    const auto any = static_cast<Token>(random() % vocabulary);
    require(!allowed.empty() && GrammarMatcher(matcher).accept(any) == is_allowed(any));
    if (is_allowed(end)) return require(nlohmann::json::accept(tokenizer.decode(ids)));
    // The first tokens are punctuation, which ends strings.
    ids.push_back(allowed[random() % (random() % 2 == 0 ? allowed.size() : std::min<std::size_t>(allowed.size(), 3))]);
    require(matcher.accept(ids.back()));
  }
}

}  // namespace

void read_schema(const std::filesystem::path& path) {
  static const Tokenizer tokenizer(path.parent_path() / "tokenizer.json");
  std::ifstream file(path, std::ios::binary);
  const std::string schema(std::istreambuf_iterator<char>(file), {});
  try {
    walk(tokenizer, Grammar::json_schema(tokenizer, schema), std::minstd_rand(std::hash<std::string>()(schema)));
  } catch (const frit::ValueError&) {
    return;
  }
}
