#include "llm/tokenizer/post_processor.hpp"

#include <algorithm>

#include "llm/tokenizer/stages.hpp"

namespace frit::llm {
namespace {

constexpr std::size_t longest_template = 1024;

Token id_at(const Json& stage, const char* name, const Vocabulary& vocabulary) {
  const Json& token = list_at(stage, name);
  if (token.size() != 2) fail<FileError>(name, " must be a token and its id");
  return vocabulary.id_in(token[1]);
}

}  // namespace

PostProcessor::PostProcessor(const Json& part, const Vocabulary& vocabulary) {
  bool has_template = false;
  for (const Json* each : stages_of(part, "processors")) {
    const Json& stage = *each;
    const std::string& type = string_at(stage, "type");
    if (type == "ByteLevel") continue;  // It changes only offsets.
    if (std::exchange(has_template, true)) refuse("second post-processor", type);
    if (type == "TemplateProcessing") {
      single_ = read_template(stage, "single", vocabulary);
      pair_ = read_template(stage, "pair", vocabulary);
      if (std::ranges::count(single_, 0, &Item::text) != 1 || std::ranges::count(single_, 1, &Item::text) != 0)
        fail<FileError>("the post-processor's template must hold the text once");
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      const Item start{.id = id_at(stage, "cls", vocabulary)};
      const Item end{.id = id_at(stage, "sep", vocabulary)};
      single_ = {start, {.text = 0}, end};
      pair_ = type == "BertProcessing"
                  ? Template{start, {.text = 0}, end, {.text = 1, .type = 1}, {.id = end.id, .type = 1}}
                  : Template{start, {.text = 0}, end, end, {.text = 1}, end};
    } else {
      refuse("post-processor", type);
    }
  }
}

PostProcessor::Template PostProcessor::read_template(const Json& stage, const char* name,
                                                     const Vocabulary& vocabulary) {
  Template items;
  if (member(stage, name).is_null()) return items;
  for (const Json& listed : list_at(stage, name)) {
    const bool is_text = listed.contains("Sequence");
    const Json& item = member(listed, is_text ? "Sequence" : "SpecialToken");
    const std::string& id = string_at(item, "id");
    const Token type = count_at(item, "type_id");
    if (is_text) {
      items.push_back({.text = id == "A" ? 0 : 1, .type = type});
    } else {
      for (const Json& token : list_at(member(member(stage, "special_tokens"), id.c_str()), "ids"))
        items.push_back({.id = vocabulary.id_in(token), .type = type});
    }
    if (items.size() > longest_template)
      fail<FileError>("the post-processor's template has more than ", longest_template, " tokens");
  }
  return items;
}

const PostProcessor::Template& PostProcessor::template_for(std::size_t texts) const {
  if (texts == 1) return single_;
  if (std::ranges::count(pair_, 0, &Item::text) != 1 || std::ranges::count(pair_, 1, &Item::text) != 1)
    fail<ValueError>("encode_batch: the tokenizer has no template that holds each text of a pair once");
  return pair_;
}

std::int64_t PostProcessor::special_tokens(std::size_t texts) const {
  return std::ranges::count(template_for(texts), -1, &Item::text);
}

Encoding PostProcessor::operator()(std::span<const Tokens> texts, bool adds_special_tokens) const {
  Encoding encoding;
  for (const Item& item : template_for(texts.size())) {
    if (item.text >= 0) {
      encoding.ids.insert(encoding.ids.end(), texts[item.text].begin(), texts[item.text].end());
    } else if (adds_special_tokens) {
      encoding.ids.push_back(item.id);
    }
    encoding.type_ids.resize(encoding.ids.size(), item.type);
  }
  return encoding;
}

}  // namespace frit::llm
