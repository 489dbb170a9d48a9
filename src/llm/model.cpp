#include <algorithm>
#include <mutex>
#include <numeric>

#include "core/text.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "frit/llm/scheduler.hpp"
#include "frit/ops/manipulation.hpp"
#include "frit/runtime.hpp"
#include "kernel/backend.hpp"
#include "llm/folder.hpp"
#include "llm/model_parts.hpp"
#include "llm/models/model_files.hpp"

namespace frit::llm {
namespace {

// Runs the scheduler's requests, which are numbered from `first`, to their end.
std::vector<Tokens> finish_requests(Scheduler& scheduler, std::int64_t first, std::size_t count,
                                    const Callbacks& callbacks) {
  std::vector<Tokens> results(count);
  while (!scheduler.idle()) {
    if (callbacks.on_step) callbacks.on_step();
    for (Update& update : scheduler.step()) {
      if (update.error) std::rethrow_exception(update.error);
      update.request -= first;
      if (update.token) results[update.request].push_back(*update.token);
      if (callbacks.on_update) callbacks.on_update(update);
    }
  }
  return results;
}

// Any other call starts afresh, so that repeating one repeats its arithmetic, and a seed gives the same text.
bool continues(const Tokens& prompt, const Tokens& earlier) {
  const std::int64_t same = std::ranges::mismatch(earlier, prompt).in1 - earlier.begin();
  return prompt.size() > earlier.size() && 2 * same > std::ssize(earlier);
}

}  // namespace

// The scheduler of the last `generate`, whose cache may serve the conversation's next turn.
struct Model::LastCall {
  // What the scheduler was made with. Holding the draft model, which may be this model, would keep both forever.
  struct Settings {
    std::int64_t prefill_chunk, cache_bits, draft_tokens;
    bool prefix_cache;
    const void* draft;
    bool operator==(const Settings&) const = default;
  };
  struct Kept {
    Scheduler scheduler;
    Settings settings;
    Tokens prompt;
  };

  std::unique_ptr<Kept> exchange(std::unique_ptr<Kept> next) {
    const std::scoped_lock lock(mutex);
    return std::exchange(kept, std::move(next));
  }

  std::mutex mutex;
  std::unique_ptr<Kept> kept;
};

const Tokenizer& ModelParts::needed_tokenizer() const {
  if (!tokenizer) fail<FileError>("the model works on token ids, but not on text: ", why_no_tokenizer);
  return *tokenizer;
}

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
  const Decoder decoder(folder, options.device.value_or(default_device()), options.dtype, files.stored_adapter(),
                        options.adapters);
  Model::Parts parts{{name, decoder, read_end_tokens(folder), SamplingDefaults(folder)}};
  try {
    parts.tokenizer.emplace(files.tokenizer);
  } catch (const FileError& error) {
    parts.why_no_tokenizer = error.what();
  }
  return Model(std::make_shared<const Model::Parts>(std::move(parts)));
}

Model::Model(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)), last_call_(std::make_shared<LastCall>()) {}

const std::string& Model::name() const { return parts_->name; }
Device Model::device() const { return parts_->decoder.device(); }
std::int64_t Model::vocab_size() const { return parts_->decoder.vocabulary(); }
std::int64_t Model::context_length() const { return parts_->decoder.context(); }
const Tokens& Model::eos_token_ids() const { return parts_->end_tokens; }

GenerateOptions Model::generation_defaults(const GenerateOptions& otherwise) const {
  return parts_->sampling_defaults.over(otherwise);
}

std::vector<std::string> Model::adapter_names() const { return parts_->decoder.adapter_names(); }
const Tokenizer& Model::tokenizer() const { return parts_->needed_tokenizer(); }

Tokens Model::generate(const Tokens& prompt, const GenerateOptions& options, const Callbacks& callbacks,
                       const SchedulerOptions& scheduling) const {
  const LastCall::Settings settings{
      scheduling.prefill_chunk, scheduling.cache_bits, scheduling.draft_tokens, scheduling.prefix_cache,
      scheduling.draft_model ? scheduling.draft_model->parts_->decoder.identity() : nullptr};
  std::unique_ptr<LastCall::Kept> kept = last_call_->exchange(nullptr);
  if (!kept || kept->settings != settings || !continues(prompt, kept->prompt)) {
    kept.reset();
    SchedulerOptions alone = scheduling;
    alone.max_batch = 1;
    alone.max_cache_bytes = INT64_MAX;  // A lone request needs no bound but the context.
    kept = std::make_unique<LastCall::Kept>(LastCall::Kept{Scheduler(*this, alone, false), settings, {}});
  }
  Scheduler& scheduler = kept->scheduler;
  const auto keep = [&] {
    if (scheduling.prefix_cache && scheduler.stats().cache_bytes <= scheduling.max_cache_bytes)
      last_call_->exchange(std::move(kept));
  };
  std::int64_t number = -1;
  try {
    number = scheduler.add(prompt, options);
    kept->prompt = prompt;
    Tokens result = finish_requests(scheduler, number, 1, callbacks).front();
    keep();
    return result;
  } catch (...) {
    scheduler.cancel(number);
    keep();
    throw;
  }
}

std::vector<Tokens> Model::generate_batch(const std::vector<Tokens>& prompts, const GenerateOptions& options,
                                          const Callbacks& callbacks, const SchedulerOptions& scheduling) const {
  Scheduler scheduler(*this, scheduling, false);
  for (const Tokens& prompt : prompts) scheduler.add(prompt, options);
  return finish_requests(scheduler, 0, prompts.size(), callbacks);
}

std::string Model::chat(const std::vector<Message>& messages, const GenerateOptions& options,
                        const Callbacks& callbacks, const SchedulerOptions& scheduling) const {
  std::string answer;
  const auto collect = [&](const Update& update) {
    answer += update.text;
    if (callbacks.on_update) callbacks.on_update(update);
  };
  GenerateOptions of_chat = options;
  of_chat.is_chat = true;
  generate(tokenizer().apply_chat_template(messages, {.add_generation_prompt = true}), of_chat,
           {collect, callbacks.on_step}, scheduling);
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
  const Autocast off(std::nullopt);
  const NoGrad untaped;
  KeyValueCache cache;
  decoder.grow(cache, std::ssize(pages));
  const std::int64_t most = SchedulerOptions().prefill_chunk;
  Tensors rows;
  for (std::int64_t start = 0; start < length; start += most) {
    const std::int64_t count = std::min(most, length - start);
    const Chunk chunk{{ids.begin() + start, ids.begin() + start + count}, start, pages, length};
    std::vector<std::int32_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    rows.push_back(decoder.logits(decoder.run(cache, {&chunk, 1}), all)[Slice{0, count}]);
    eval(rows.back());
  }
  return rows.size() == 1 ? rows.front() : concat(rows, 0);
}

}  // namespace frit::llm
