#include "llm/tokenizer/tokenizer_config.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "llm/folder.hpp"
#include "llm/gguf/file.hpp"
#include "llm/json_fields.hpp"

namespace frit::llm {
namespace {

namespace fs = std::filesystem;

constexpr const char* config_file = "tokenizer_config.json";
constexpr std::array usual_names{"bos_token", "eos_token", "unk_token", "sep_token",
                                 "pad_token", "cls_token", "mask_token"};

Json read_if_present(const fs::path& path) { return is_file(path) ? read_json_object(path) : Json::object(); }

// Some of transformers' classes have defaults and settings of their own. The others follow tokenizer.json.
enum class Kind : std::uint8_t { Plain, Gpt2, Qwen2, Roberta, Bert };

Kind kind_of(const Json& config, const Json& model) {
  struct Class {
    const char* name;
    const char* model_type;
    Kind kind;
  };
  static constexpr auto classes = std::to_array<Class>({{"GPT2Tokenizer", "gpt2", Kind::Gpt2},
                                                        {"Qwen2Tokenizer", "qwen2", Kind::Qwen2},
                                                        {"RobertaTokenizer", "roberta", Kind::Roberta},
                                                        {"BertTokenizer", "bert", Kind::Bert},
                                                        {"DistilBertTokenizer", "distilbert", Kind::Bert},
                                                        {"ElectraTokenizer", "electra", Kind::Bert}});
  if (member(model, "model_type") == "qwen2") return Kind::Qwen2;
  const Json& named = member(config.contains("tokenizer_class") ? config : model, "tokenizer_class");
  for (const Class& each : classes) {
    if (named.is_null() ? member(model, "model_type") == each.model_type
                        : string_in(named, "tokenizer_class").starts_with(each.name))
      return each.kind;
  }
  return Kind::Plain;
}

Side side_at(const Json& config, const char* name) {
  const Json& side = member(config, name);
  if (!side.is_null() && side != "left" && side != "right") fail<FileError>(name, " must be 'left' or 'right'");
  return side == "left" ? Side::Left : Side::Right;
}

void check_settings(const Json& config) {
  const bool cleans_up = flag_at(config, "clean_up_tokenization_spaces");
  const char* insists = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output";
  if (cleans_up && flag_at(config, insists)) fail<FileError>(insists, " is not supported");
  if (flag_at(config, "fix_mistral_regex")) fail<FileError>("fix_mistral_regex is not supported");
  if (!member(config, "fast_tokenizer_files").empty()) fail<FileError>("fast_tokenizer_files is not supported");
}

Token id_of(const std::string& digits) {
  Token id = -1;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, id).ptr != end || id < 0)
    fail<FileError>(shown(digits), " is not a token's id");
  return id;
}

class Reader {
 public:
  explicit Reader(const fs::path& folder)
      : folder_(folder),
        settings_(read_if_present(folder / config_file)),
        model_(gguf::is_gguf(folder) ? Json::object() : read_if_present(folder / "config.json")),
        kind_(kind_of(settings_, model_)) {}

  TokenizerConfig read() && {
    check_settings(settings_);
    // The two older files count only without this list.
    const bool has_list = settings_.contains("added_tokens_decoder");
    if (!has_list) settings_.update(read_if_present(folder_ / "special_tokens_map.json"));
    read_class_settings();
    read_batch_settings();
    read_special_tokens();
    has_list ? read_list() : read_older_list();
    std::ranges::sort(config_.added, {}, [](const ConfiguredToken& each) { return each.token.id; });
    for (AddedToken& token : special_) {
      // Qwen2's class adds them once more, without their options.
      if (kind_ == Kind::Qwen2) token = {.content = token.content, .is_special = true};
      config_.added.push_back({token, config_file, kind_ != Kind::Qwen2});
    }
    config_.splits_special_tokens = flag_at(settings_, "split_special_tokens");
    return std::move(config_);
  }

 private:
  void read_class_settings() {
    if (kind_ == Kind::Gpt2 || kind_ == Kind::Qwen2) {
      for (const char* name : {"unk_token", "eos_token", kind_ == Kind::Gpt2 ? "bos_token" : "pad_token"})
        settings_.emplace(name, "<|endoftext|>");
    }
    if (kind_ == Kind::Gpt2 || kind_ == Kind::Qwen2 || kind_ == Kind::Roberta)
      config_.adds_prefix_space = flag_at(settings_, "add_prefix_space");
    config_.is_bert = kind_ == Kind::Bert;
    if (!config_.is_bert) return;
    using Names = std::pair<const char*, const char*>;
    for (const auto& [name, token] : {Names{"unk_token", "[UNK]"},
                                      {"sep_token", "[SEP]"},
                                      {"pad_token", "[PAD]"},
                                      {"cls_token", "[CLS]"},
                                      {"mask_token", "[MASK]"}})
      settings_.emplace(name, token);
    for (const auto& [name, setting] : {Names{"do_lower_case", "lowercase"},
                                        {"strip_accents", "strip_accents"},
                                        {"tokenize_chinese_chars", "handle_chinese_chars"}}) {
      if (!member(settings_, name).is_null()) config_.bert_normalizer[setting] = flag_at(settings_, name);
    }
  }

  void read_batch_settings() {
    // transformers writes 1e30 where there is no limit.
    if (const Json& length = member(settings_, "model_max_length");
        length.is_number() && length >= 1 && length <= INT32_MAX)
      config_.max_length = length.get<std::int64_t>();
    if (const Json& id = member(model_, "pad_token_id"); id.is_number_unsigned() && id <= INT32_MAX)
      config_.pad_id = id.get<Token>();
    config_.padding_side = side_at(settings_, "padding_side");
    config_.truncation_side = side_at(settings_, "truncation_side");
  }

  void add_special(Json token, const std::string& name = {}) {
    if (token.is_string()) token = {{"content", token}};
    if (!token.contains("content")) return;
    token["special"] = true;
    special_.push_back(read_added_token(token, -1));
    if (!name.empty()) config_.named_tokens[name] = special_.back().content;
  }

  void read_special_tokens() {
    for (const char* name : usual_names) add_special(member(settings_, name), name);
    for (const auto& [name, value] : settings_.items()) {
      if (name.ends_with("_token") && !config_.named_tokens.contains(name)) add_special(value, name);
    }
    const bool has_extra = !member(settings_, "extra_special_tokens").empty();
    const Json& others = member(settings_, has_extra ? "extra_special_tokens" : "additional_special_tokens");
    for (const auto& [name, value] : others.items()) add_special(value, others.is_object() ? name : "");
  }

  [[nodiscard]] bool is_special(const std::string& content) const {
    return std::ranges::count(special_, content, &AddedToken::content) > 0;
  }

  void read_list() {
    for (const auto& [id, listed] : member(settings_, "added_tokens_decoder").items()) {
      AddedToken token = read_added_token(listed, id_of(id));
      token.is_special |=
          std::ranges::any_of(config_.named_tokens, [&](const auto& named) { return named.second == token.content; });
      config_.added.push_back({std::move(token), config_file, false});
    }
  }

  void read_older_list() {
    const Json ids = read_if_present(folder_ / "added_tokens.json");
    for (const auto& [content, id] : ids.items()) {
      const bool special = is_special(content);
      config_.added.push_back({{content, id_of(id.dump()), special, !special}, "added_tokens.json", true});
    }
  }

  const fs::path& folder_;
  Json settings_;
  Json model_;
  Kind kind_;
  std::vector<AddedToken> special_;
  TokenizerConfig config_;
};

}  // namespace

AddedToken read_added_token(const Json& token, Token id) {
  const bool is_special = flag_at(token, "special");
  return {string_at(token, "content"),
          id,
          is_special,
          flag_at(token, "normalized", !is_special),
          flag_at(token, "lstrip"),
          flag_at(token, "rstrip"),
          flag_at(token, "single_word")};
}

TokenizerConfig read_tokenizer_config(const fs::path& folder) {
  try {
    return Reader(folder).read();
  } catch (const FileError& error) {
    fail<FileError>("the tokenizer's configuration in ", quoted_path(folder), ": ", error.what());
  }
}

std::optional<std::string> read_chat_template(const fs::path& folder, const std::string& name) {
  const fs::path main_file = folder / "chat_template.jinja";
  const fs::path file = name == "default" ? main_file : folder / "additional_chat_templates" / (name + ".jinja");
  if (is_file(file)) return read_text_file(file);
  if (is_file(main_file)) return std::nullopt;
  const Json config = read_if_present(folder / config_file);
  const Json& templates = member(config, "chat_template");
  if (templates.is_string() && name == "default") return templates.get<std::string>();
  for (const Json& named : templates) {
    if (member(named, "name") == name) return string_at(named, "template");
  }
  return std::nullopt;
}

}  // namespace frit::llm
