// A GGUF file has its vocabulary, but only a name for the rest of its tokenizer. The ids are those of llama.cpp.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "core/control_characters.hpp"
#include "llm/gguf/small_files.hpp"
#include "llm/tokenizer/utf8.hpp"

namespace frit::llm::gguf {
namespace {

using nlohmann::json;
using Spellings = std::vector<std::string>;

constexpr double unknown_token = 2, control_token = 3, user_defined_token = 4;
constexpr const char* space_mark = "\xe2\x96\x81";

std::string key(std::string_view name) { return text("tokenizer.ggml.", name); }

Spellings texts_at(File& file, std::string_view name) {
  Spellings texts = file.strings(key(name));
  try {
    for (const std::string& each : texts) check_utf8(name, each);
  } catch (const ValueError& error) {
    file.refuse(error.what());
  }
  return texts;
}

std::optional<std::size_t> id_at(const File& file, std::string_view name, const Spellings& tokens) {
  const std::optional<std::int64_t> id = file.integer(key(text(name, "_token_id")));
  if (id && *id >= 0 && *id < std::ssize(tokens)) return *id;
  if (file.string(key("model")) != "llama") return std::nullopt;
  const std::size_t usual = name == "unknown" ? 0 : name == "bos" ? 1 : name == "eos" ? 2 : tokens.size();
  return usual < tokens.size() ? std::optional(usual) : std::nullopt;
}

// How a byte-level tokenizer cuts a text into words.
struct Splitting {
  std::string pattern = {};  // GPT-2's if it is empty.
  bool splits_digits = false;
  bool is_like_llama3 = false;  // It ignores the merges for words that are tokens, and starts with a token.
};

Splitting splitting_of(const File& file) {
  const std::string name = file.string(key("pre")).value_or("default");
  const std::string endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", start = R"([^\r\n\p{L}\p{N}]?)";
  const auto after_words = [](const char* digits, const char* breaks) {
    return text(R"(|\p{N})", digits, R"(| ?[^\s\p{L}\p{N}]+[)", breaks, R"(]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
  };
  const auto by_letters = [&](const char* digits) {
    return text(endings, "|", start, R"(\p{L}+)", after_words(digits, R"(\r\n)"));
  };
  const auto by_case = [&](const std::string& ending, const char* digits) {
    const char *upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", *lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    return text(start, upper, "*", lower, "+", ending, "|", start, upper, "+", lower, "*", ending,
                after_words(digits, R"(\r\n/)"));
  };
  if (name == "gpt-2") return {};
  if (name == "smollm") return {.splits_digits = true};
  if (name == "llama-bpe" || name == "llama3" || name == "llama-v3") return {by_letters("{1,3}"), false, true};
  if (name == "dbrx" || name == "smaug-bpe") return {by_letters("{1,3}")};
  if (name == "qwen2" || name == "deepseek-r1-qwen") return {by_letters("")};
  if (name == "gpt-4o") return {by_case(endings + "?", "{1,3}")};
  if (name == "tekken") return {by_case("", ""), false, true};
  file.refuse("frit does not have the pre-tokenizer '", without_controls(name.substr(0, 80)), "'");
}

// Returns whether a text starts with the "bos" token, unless the file says.
bool describe_byte_pairs(File& file, json& root) {
  const Splitting splitting = splitting_of(file);
  json stages = json::array();
  if (splitting.splits_digits) stages.push_back({{"type", "Digits"}, {"individual_digits", true}});
  if (!splitting.pattern.empty())
    stages.push_back({{"type", "Split"}, {"pattern", {{"Regex", splitting.pattern}}}, {"behavior", "Isolated"}});
  stages.push_back({{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", splitting.pattern.empty()}});
  root["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", stages}};
  root["decoder"] = {{"type", "ByteLevel"}};
  root["model"]["merges"] = texts_at(file, "merges");
  root["model"]["ignore_merges"] = splitting.is_like_llama3;
  return splitting.is_like_llama3;
}

// SentencePiece joins the two neighbours that make the token with the highest score, and of equals the first.
void describe_merges(File& file, const Spellings& tokens, json& model) {
  constexpr std::size_t longest_token = 1024;
  const std::vector<double> scores = file.numbers(key("scores"));
  if (scores.size() != tokens.size() || std::ranges::any_of(scores, [](double score) { return std::isnan(score); }))
    file.refuse(key("scores"), " must have a number for each token");
  std::unordered_map<std::string_view, std::size_t> ids(2 * tokens.size());
  for (std::size_t id = 0; id < tokens.size(); ++id) ids[tokens[id]] = id;
  std::vector<double> order = scores;
  std::ranges::sort(order, std::greater());
  json merges = json::array(), ranks = json::array();
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    const std::string_view token = tokens[id];
    if (token.size() > longest_token) file.refuse("a token is longer than ", longest_token, " bytes");
    if (ids[token] != id) continue;
    for (std::size_t cut = 1; cut < token.size(); ++cut) {
      if (!ids.contains(token.substr(0, cut)) || !ids.contains(token.substr(cut))) continue;
      merges.push_back(json::array({token.substr(0, cut), token.substr(cut)}));
      ranks.push_back(std::ranges::lower_bound(order, scores[id], std::greater()) - order.begin());
    }
  }
  model["merges"] = std::move(merges);
  model["merge_ranks"] = std::move(ranks);
}

void describe_sentence_pieces(File& file, const Spellings& tokens, json& root) {
  const auto replacing = [](const char* from, const char* to) {
    return json{{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
  };
  json normalizers = json::array({replacing(" ", space_mark)});
  json decoders = json::array({replacing(space_mark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
  if (file.integer(key("add_space_prefix")).value_or(1) != 0) {
    normalizers.push_back({{"type", "Prepend"}, {"prepend", space_mark}});
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  root["normalizer"] = {{"type", "Sequence"}, {"normalizers", normalizers}};
  root["decoder"] = {{"type", "Sequence"}, {"decoders", decoders}};
  root["model"]["byte_fallback"] = true;
  if (const auto unknown = id_at(file, "unknown", tokens)) root["model"]["unk_token"] = tokens[*unknown];
  describe_merges(file, tokens, root["model"]);
}

json added_tokens(File& file, const Spellings& tokens) {
  const std::vector<double> types = file.numbers(key("token_type"));
  // The format has no place for this setting, so llama.cpp goes by the model's name.
  std::string name = file.string("general.name").value_or("");
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  const bool is_phi3 = name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  json added = json::array();
  for (std::size_t id = 0; id < std::min(types.size(), tokens.size()); ++id) {
    const bool is_special = types[id] == unknown_token || types[id] == control_token;
    if (!is_special && types[id] != user_defined_token) continue;
    const std::string& token = tokens[id];
    const bool strips = is_phi3 && token != "<unk>" && token != "<s>" && token != "<|endoftext|>";
    added.push_back(
        {{"id", id}, {"content", token}, {"special", is_special}, {"normalized", false}, {"rstrip", strips}});
  }
  return added;
}

json post_processor(const File& file, const Spellings& tokens, bool usually_starts) {
  json processor{{"type", "TemplateProcessing"}, {"special_tokens", json::object()}};
  for (const char* text_name : {"A", "B"}) {
    const auto add_token = [&](const char* name, bool usually) {
      const std::optional<std::size_t> id = id_at(file, name, tokens);
      if (!id || file.integer(key(text("add_", name, "_token"))).value_or(usually ? 1 : 0) == 0) return;
      processor["pair"].push_back({{"SpecialToken", {{"id", name}, {"type_id", 0}}}});
      processor["special_tokens"][name] = {
          {"id", name}, {"ids", json::array({*id})}, {"tokens", json::array({tokens[*id]})}};
    };
    add_token("bos", usually_starts);
    processor["pair"].push_back({{"Sequence", {{"id", text_name}, {"type_id", 0}}}});
    add_token("eos", false);
    processor.emplace("single", processor["pair"]);
  }
  return processor;
}

}  // namespace

json tokenizer(File& file) {
  const std::string kind = file.string(key("model")).value_or("none");
  if (kind != "gpt2" && kind != "llama")
    file.refuse("its tokenizer is '", without_controls(kind.substr(0, 80)), "'; frit reads 'gpt2' and 'llama'");
  const Spellings tokens = texts_at(file, "tokens");
  json root{{"model", {{"type", "BPE"}, {"vocab", json::object()}}}, {"added_tokens", added_tokens(file, tokens)}};
  json& vocabulary = root["model"]["vocab"];
  for (std::size_t id = 0; id < tokens.size(); ++id) vocabulary[tokens[id]] = id;
  if (kind == "llama") describe_sentence_pieces(file, tokens, root);
  root["post_processor"] = post_processor(file, tokens, kind == "llama" || describe_byte_pairs(file, root));
  return root;
}

json tokenizer_config(File& file) {
  const Spellings tokens = texts_at(file, "tokens");
  json config{{"tokenizer_class", "PreTrainedTokenizerFast"}};
  for (const auto& [name, stored] :
       {std::pair("bos_token", "bos"), {"eos_token", "eos"}, {"unk_token", "unknown"}, {"pad_token", "padding"}}) {
    if (const std::optional<std::size_t> id = id_at(file, stored, tokens)) config[name] = tokens[*id];
  }
  if (const std::optional<std::string> source = file.string("tokenizer.chat_template"))
    config["chat_template"] = *source;
  return config;
}

// A file names only some of the tokens that end an answer, so llama.cpp also goes by their spelling.
json generation_config(File& file) {
  static constexpr std::array<std::string_view, 7> usual{"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",   "<|end|>",
                                                         "<|eot_id|>",    "<|eom_id|>",      "<end_of_turn>"};
  const Spellings tokens = file.strings(key("tokens"));
  const std::array named{id_at(file, "eos", tokens), id_at(file, "eot", tokens), id_at(file, "eom", tokens)};
  json ids = json::array();
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    if (std::ranges::count(named, id) + std::ranges::count(usual, tokens[id]) > 0) ids.push_back(id);
  }
  return {{"eos_token_id", ids}};
}

}  // namespace frit::llm::gguf
