#include "frit/llm/scheduler.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "frit/autocast.hpp"
#include "frit/autograd.hpp"
#include "kernel/backend.hpp"
#include "llm/generation/batch.hpp"
#include "llm/model_parts.hpp"

namespace frit::llm {
namespace {

void check_options(const SchedulerOptions& options, const ModelParts& model, const ModelParts* draft) {
  const auto require = [](const char* name, std::int64_t value, std::int64_t least, std::int64_t most) {
    if (value < least || value > most)
      fail<ValueError>("Scheduler: ", name, " must be from ", least, " to ", most, ", not ", value);
  };
  require("max_batch", options.max_batch, 1, 1 << 16);
  require("prefill_chunk", options.prefill_chunk, 1, 1 << 16);
  require("draft_tokens", options.draft_tokens, 0, 64);
  if (options.cache_bits != 0 && options.cache_bits != 8)
    fail<ValueError>("Scheduler: cache_bits must be 8, or 0 for the model's dtype, not ", options.cache_bits);
  const std::int64_t page = model.decoder.bytes_per_page(options.cache_bits);
  if (options.max_cache_bytes < page)
    fail<ValueError>("Scheduler: max_cache_bytes is ", options.max_cache_bytes, ", but one page takes ", page);
  if (draft == nullptr) return;
  if (options.draft_tokens == 0) fail<ValueError>("Scheduler: a draft_model needs draft_tokens above 0, such as 4");
  const auto tokens_of = [&](const ModelParts& parts) {
    return model.tokenizer && draft->tokenizer ? parts.needed_tokenizer().vocab_size() : parts.decoder.vocabulary();
  };
  if (tokens_of(*draft) != tokens_of(model))
    fail<ValueError>("Scheduler: the draft_model has ", tokens_of(*draft), " tokens and the model ", tokens_of(model),
                     "; they need the same vocabulary");
}

std::int64_t page_limit(const Decoder& decoder, const SchedulerOptions& options) {
  return std::min(options.max_cache_bytes / decoder.bytes_per_page(options.cache_bits),
                  options.max_batch * pages_for(decoder.context()));
}

std::unique_ptr<Drafter> drafter_for(const Decoder& decoder, const ModelParts* draft, const SchedulerOptions& options,
                                     Keeping keeping) {
  if (options.draft_tokens == 0) return nullptr;
  if (draft == nullptr) return make_lookup_drafter();
  const std::int64_t pages = std::min(page_limit(decoder, options), page_limit(draft->decoder, options));
  return make_model_drafter(draft->decoder, decoder.vocabulary(), options, pages, keeping);
}

}  // namespace

// On a GPU, one step is always under way: the next one starts before the host waits for this one's tokens.
class Scheduler::State {
 public:
  State(std::shared_ptr<const ModelParts> model, const ModelParts* draft, const SchedulerOptions& options,
        Keeping keeping)
      : model_(std::move(model)),
        context_length_(
            std::min(model_->decoder.context(), page_limit(model_->decoder, options) * KeyValueCache::page_size)),
        runs_ahead_(!kernel::capabilities(model_->decoder.device()).is_synchronous),
        batch_(model_->decoder, options, page_limit(model_->decoder, options), keeping,
               drafter_for(model_->decoder, draft, options, keeping)) {}

  [[nodiscard]] std::int64_t context_length() const { return context_length_; }
  [[nodiscard]] const Batch& batch() const { return batch_; }

  void check(const Tokens& prompt, const GenerateOptions& options) const {
    Request::check(*model_, prompt, options, context_length_);
  }

  std::int64_t add(Tokens prompt, const GenerateOptions& options) {
    check(prompt, options);
    batch_.add(std::make_shared<Request>(*model_, next_number_, std::move(prompt), options, context_length_));
    return next_number_++;
  }

  bool cancel(std::int64_t number) {
    const bool was_running = batch_.cancel(number);
    drop_unwanted_step();
    return was_running;
  }

  std::vector<Update> step() {
    const Autocast off(std::nullopt);
    const NoGrad untaped;
    std::vector<Update> updates;
    try {
      advance(updates);
      batch_.drop_ended();
    } catch (const std::exception&) {
      started_.reset();
      batch_.abandon(std::current_exception(), updates);
    }
    return updates;
  }

 private:
  void advance(std::vector<Update>& updates) {
    std::optional<Step> current = started_ ? std::exchange(started_, {}) : batch_.start_step(nullptr, updates);
    if (!current) return;
    current->choose();
    std::exception_ptr failure;  // It must not cost the requests the tokens that they have.
    try {
      if (runs_ahead_) started_ = batch_.start_step(&*current, updates);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    current->read(updates, batch_.counters());
    if (failure) std::rethrow_exception(failure);
    drop_unwanted_step();
    if (started_) started_->choose();
  }

  void drop_unwanted_step() {
    if (started_ && !started_->is_wanted()) started_.reset();
  }

  const std::shared_ptr<const ModelParts> model_;
  const std::int64_t context_length_;
  const bool runs_ahead_;
  Batch batch_;
  std::optional<Step> started_;
  std::int64_t next_number_ = 0;
};

Scheduler::Scheduler(const Model& model, const SchedulerOptions& options) : Scheduler(model, options, true) {}

Scheduler::Scheduler(const Model& model, const SchedulerOptions& options, bool grows_to_keep) {
  const ModelParts* const draft = options.draft_model ? options.draft_model->parts_.get() : nullptr;
  check_options(options, *model.parts_, draft);
  const Keeping keeping = grows_to_keep ? Keeping::UpToLimit : Keeping::WhatFits;
  state_ = std::make_unique<State>(model.parts_, draft, options, options.prefix_cache ? keeping : Keeping::Nothing);
}

Scheduler::Scheduler(Scheduler&&) noexcept = default;
Scheduler& Scheduler::operator=(Scheduler&&) noexcept = default;
Scheduler::~Scheduler() = default;

std::int64_t Scheduler::context_length() const { return state_->context_length(); }
void Scheduler::check(const Tokens& prompt, const GenerateOptions& options) const { state_->check(prompt, options); }
std::int64_t Scheduler::add(Tokens prompt, const GenerateOptions& options) {
  return state_->add(std::move(prompt), options);
}
bool Scheduler::cancel(std::int64_t request) { return state_->cancel(request); }
std::vector<Update> Scheduler::step() { return state_->step(); }
bool Scheduler::idle() const { return state_->batch().is_empty(); }
SchedulerStats Scheduler::stats() const { return state_->batch().stats(); }

}  // namespace frit::llm
