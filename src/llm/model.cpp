#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "frit/llm/scheduler.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/folder.hpp"
#include "llm/model_parts.hpp"
#include "llm/models/model_files.hpp"

namespace frit::llm {

void check_tokens(const char* operation, const Tokens& ids, const Decoder& decoder) {
  if (ids.empty()) fail<ValueError>(operation, ": the prompt is empty; it needs at least one token");
  const std::int64_t vocabulary = decoder.vocabulary();
  for (const Token id : ids) {
    if (id < 0 || id >= vocabulary)
      fail<ValueError>(operation, ": token ", id, " is outside the vocabulary, 0 to ", vocabulary - 1);
  }
}

Model load(const std::string& name, const LoadOptions& options) {
  const models::ModelFiles files(name, options.download);
  const std::filesystem::path& folder = files.base;
  Model::Parts parts{name,
                     Decoder(folder, options.device.value_or(default_device()), options.dtype, files.stored_adapter()),
                     read_end_tokens(folder), SamplingDefaults(folder)};
  try {
    parts.tokenizer.emplace(files.tokenizer);
  } catch (const FileError& error) {
    parts.why_no_tokenizer = error.what();
  }
  return Model(std::make_shared<const Model::Parts>(std::move(parts)));
}

const std::string& Model::name() const { return parts_->name; }
Device Model::device() const { return parts_->decoder.device(); }
std::int64_t Model::vocab_size() const { return parts_->decoder.vocabulary(); }
std::int64_t Model::context_length() const { return parts_->decoder.context(); }
const Tokens& Model::eos_token_ids() const { return parts_->end_tokens; }

GenerateOptions Model::generation_defaults(const GenerateOptions& otherwise) const {
  return parts_->sampling_defaults.over(otherwise);
}

std::vector<std::string> Model::adapter_names() const { return {}; }

const Tokenizer& Model::tokenizer() const {
  const std::optional<Tokenizer>& tokenizer = parts_->tokenizer;
  if (!tokenizer) fail<FileError>("the model works on token ids, but not on text: ", parts_->why_no_tokenizer);
  return *tokenizer;
}

Tokens Model::generate(const Tokens& prompt, const GenerateOptions& options, const Callbacks& callbacks) const {
  // A lone request needs no bound but the context.
  const std::int64_t whole_context = pages_for(context_length()) * parts_->decoder.bytes_per_page();
  return generate_batch({prompt}, options, callbacks, {.max_batch = 1, .max_cache_bytes = whole_context}).front();
}

std::vector<Tokens> Model::generate_batch(const std::vector<Tokens>& prompts, const GenerateOptions& options,
                                          const Callbacks& callbacks, const SchedulerOptions& scheduling) const {
  Scheduler scheduler(*this, scheduling);
  for (const Tokens& prompt : prompts) scheduler.add(prompt, options);
  std::vector<Tokens> results(prompts.size());
  while (!scheduler.idle()) {
    if (callbacks.on_step) callbacks.on_step();
    for (const Update& update : scheduler.step()) {
      if (update.error) std::rethrow_exception(update.error);
      if (update.token) results[update.request].push_back(*update.token);
      if (callbacks.on_update) callbacks.on_update(update);
    }
  }
  return results;
}

std::string Model::chat(const std::vector<Message>& messages, const GenerateOptions& options,
                        const Callbacks& callbacks) const {
  std::string answer;
  const auto collect = [&](const Update& update) {
    answer += update.text;
    if (callbacks.on_update) callbacks.on_update(update);
  };
  GenerateOptions of_chat = options;
  of_chat.is_chat = true;
  generate(tokenizer().apply_chat_template(messages, {.add_generation_prompt = true}), of_chat,
           {collect, callbacks.on_step});
  return answer;
}

// A step holds up every stream. Only where launches are costly does a long one pay for that.
std::int64_t Model::streaming_prefill_chunk() const {
  return kernel::capabilities(device()).has_costly_launches ? SchedulerOptions().prefill_chunk : 128;
}

Tensor Model::logits(const Tokens& ids) const {
  const Decoder& decoder = parts_->decoder;
  const std::int64_t length = std::ssize(ids);
  check_tokens("logits", ids, decoder);
  if (length > context_length())
    fail<ValueError>("logits: ", length, " tokens are more than the context length of ", context_length());
  std::vector<std::int32_t> pages(pages_for(length));
  std::iota(pages.begin(), pages.end(), 0);
  KeyValueCache cache;
  decoder.grow(cache, std::ssize(pages));
  const std::int64_t most = SchedulerOptions().prefill_chunk;
  Tensors rows;
  for (std::int64_t start = 0; start < length; start += most) {
    const Chunk chunk{std::span(ids).subspan(start, std::min(most, length - start)), start, pages, Chunk::Logits::All,
                      length};
    rows.push_back(decoder.step(cache, {&chunk, 1}));
    eval(rows.back());
  }
  return rows.size() == 1 ? rows.front() : concat(rows, 0);
}

}  // namespace frit::llm
