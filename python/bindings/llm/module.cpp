// The extension module under `frit.llm`. `frit._core`, which is always loaded first, translates its exceptions.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <frit/llm.hpp>

#include "../waiting.hpp"
#include "shared.hpp"

namespace nb = nanobind;
using namespace frit;
using namespace frit::llm;

namespace {

using Turns = std::vector<std::pair<nb::bytes, nb::bytes>>;

std::vector<Message> messages_of(const Turns& turns) {
  std::vector<Message> messages;
  for (const auto& [role, content] : turns) messages.push_back({string_of(role), string_of(content)});
  return messages;
}

// `report` is None or a callable, and outlives the result.
Callbacks callbacks_of(nb::handle report) {
  if (report.is_none()) return {.on_step = notice_ctrl_c};
  const auto on_update = [report](const Update& update) {
    const nb::gil_scoped_acquire running;
    report(Update(update));
  };
  return {on_update, notice_ctrl_c};
}

void bind_tokenizer(nb::module_& m) {
  nb::enum_<Truncation>(m, "Truncation")
      .value("do_not_truncate", Truncation::Off)
      .value("longest_first", Truncation::LongestFirst)
      .value("only_first", Truncation::OnlyFirst)
      .value("only_second", Truncation::OnlySecond);
  nb::enum_<Side>(m, "Side").value("right", Side::Right).value("left", Side::Left);
  nb::class_<BatchOptions>(m, "BatchOptions")
      .def(nb::init<>())
      .def_rw("truncation", &BatchOptions::truncation)
      .def_rw("max_length", &BatchOptions::max_length)
      .def_rw("pad_to_max_length", &BatchOptions::pad_to_max_length)
      .def_rw("pad_to_multiple_of", &BatchOptions::pad_to_multiple_of)
      .def_rw("padding_side", &BatchOptions::padding_side)
      .def_rw("truncation_side", &BatchOptions::truncation_side)
      .def_rw("add_special_tokens", &BatchOptions::add_special_tokens)
      .def_rw("split_special_tokens", &BatchOptions::split_special_tokens)
      .def_rw("device", &BatchOptions::device);
  nb::class_<Tokenizer>(m, "Tokenizer")
      .def(nb::init<const std::filesystem::path&>(), Waits())
      .def("vocab_size", &Tokenizer::vocab_size)
      .def("pad_token_id", &Tokenizer::pad_token_id)
      .def("model_max_length", &Tokenizer::model_max_length)
      .def("encode_batch",
           [](const Tokenizer& tokenizer, const Texts& texts, const Texts& pairs, BatchOptions options) {
             const std::vector<std::string> firsts = strings_of(texts);
             options.text_pairs = strings_of(pairs);
             const Waiting waiting;
             const TokenBatch batch = tokenizer.encode_batch(firsts, options);
             return std::vector{batch.input_ids, batch.attention_mask, batch.token_type_ids};
           })
      .def("encode",
           [](const Tokenizer& tokenizer, const nb::bytes& text, bool adds, bool splits) {
             const std::string_view bytes(text.c_str(), text.size());
             const Waiting waiting;
             return tokenizer.encode(bytes, {adds, splits});
           })
      .def(
          "decode",
          [](const Tokenizer& tokenizer, const Tokens& ids, bool skips, bool continues) {
            return tokenizer.decode(ids, {skips, continues});
          },
          Waits())
      .def("apply_chat_template", [](const Tokenizer& tokenizer, const Turns& turns, bool adds) {
        const std::vector<Message> messages = messages_of(turns);
        const Waiting waiting;
        return tokenizer.apply_chat_template(messages, {adds});
      });
  nb::class_<DecodeStream>(m, "DecodeStream")
      .def("__init__", [](DecodeStream* self, const Tokenizer& tokenizer, bool skips,
                          bool continues) { new (self) DecodeStream(tokenizer, {skips, continues}); })
      .def("step", &DecodeStream::step)
      .def("finish", &DecodeStream::finish);
}

void bind_options(nb::module_& m) {
  nb::class_<GenerateOptions>(m, "GenerateOptions")
      .def(nb::init<>())
      .def_rw("max_new_tokens", &GenerateOptions::max_new_tokens)
      .def_rw("temperature", &GenerateOptions::temperature)
      .def_rw("top_k", &GenerateOptions::top_k)
      .def_rw("top_p", &GenerateOptions::top_p)
      .def_rw("repetition_penalty", &GenerateOptions::repetition_penalty)
      .def_rw("presence_penalty", &GenerateOptions::presence_penalty)
      .def_rw("frequency_penalty", &GenerateOptions::frequency_penalty)
      .def_rw("seed", &GenerateOptions::seed)
      .def_rw("stop", &GenerateOptions::stop)
      .def_rw("ignore_eos", &GenerateOptions::ignore_eos)
      .def_rw("is_chat", &GenerateOptions::is_chat)
      .def_rw("min_p", &GenerateOptions::min_p)
      .def_rw("logit_bias", &GenerateOptions::logit_bias)
      .def_rw("logprobs", &GenerateOptions::logprobs)
      .def_rw("prompt_logprobs", &GenerateOptions::prompt_logprobs)
      .def_rw("grammar", &GenerateOptions::grammar)
      .def_rw("adapter", &GenerateOptions::adapter);
  nb::class_<SchedulerOptions>(m, "SchedulerOptions")
      .def(nb::init<>())
      .def_rw("max_batch", &SchedulerOptions::max_batch)
      .def_rw("prefill_chunk", &SchedulerOptions::prefill_chunk)
      .def_rw("max_cache_bytes", &SchedulerOptions::max_cache_bytes)
      .def_rw("prefix_cache", &SchedulerOptions::prefix_cache)
      .def_rw("cache_bits", &SchedulerOptions::cache_bits)
      .def_rw("draft_tokens", &SchedulerOptions::draft_tokens)
      .def_prop_rw(
          "draft_model",
          [](const SchedulerOptions& options) {
            return options.draft_model ? std::optional(*options.draft_model) : std::nullopt;
          },
          [](SchedulerOptions& options, const Model& model) { options.draft_model = std::make_shared<Model>(model); });
  nb::class_<TokenLogprob>(m, "TokenLogprob")
      .def_ro("token", &TokenLogprob::token)
      .def_ro("logprob", &TokenLogprob::logprob)
      .def_ro("top", &TokenLogprob::top);
  nb::class_<Update>(m, "Update")
      .def_ro("request", &Update::request)
      .def_ro("token", &Update::token)
      .def_ro("text", &Update::text)
      .def_ro("logprobs", &Update::logprobs)
      .def_ro("cached_tokens", &Update::cached_tokens)
      .def("finish_reason",
           [](const Update& update) -> std::optional<int> {
             return update.finish_reason ? std::optional(static_cast<int>(*update.finish_reason)) : std::nullopt;
           })
      .def("raise_error", [](const Update& update) {
        if (update.error) std::rethrow_exception(update.error);
      });
}

void bind_model(nb::module_& m) {
  m.def(
      "resolve",
      [](const std::string& name, const std::string& revision, bool offline, bool progress) {
        return resolve(name, download_options(revision, offline, progress));
      },
      Waits());
  m.def(
      "load",
      [](const std::string& name, std::optional<Device> device, std::optional<DType> dtype, const std::string& revision,
         bool offline, bool progress, const std::map<std::string, std::filesystem::path>& adapters) {
        return load(name, {device, dtype, download_options(revision, offline, progress), adapters});
      },
      nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), Waits());
  m.def(
      "quantize",
      [](const std::string& name, const std::filesystem::path& target, std::int64_t bits, std::int64_t group_size,
         const std::string& revision, bool offline, bool progress) {
        quantize(name, target, {{bits, group_size}, download_options(revision, offline, progress)});
      },
      Waits());
  nb::class_<Model>(m, "Model")
      .def("name", &Model::name)
      .def("device", &Model::device)
      .def("vocab_size", &Model::vocab_size)
      .def("context_length", &Model::context_length)
      .def("eos_token_ids", &Model::eos_token_ids)
      .def("tokenizer", &Model::tokenizer, nb::rv_policy::copy)
      .def("generation_defaults", &Model::generation_defaults)
      .def("adapter_names", &Model::adapter_names)
      .def("logits", &Model::logits, Waits())
      .def(
          "generate",
          [](const Model& model, const Tokens& ids, const GenerateOptions& options, nb::handle report,
             const SchedulerOptions& scheduling) {
            return model.generate(ids, options, callbacks_of(report), scheduling);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), Waits())
      .def(
          "generate_batch",
          [](const Model& model, const std::vector<Tokens>& prompts, const GenerateOptions& options, nb::handle report,
             const SchedulerOptions& scheduling) {
            return model.generate_batch(prompts, options, callbacks_of(report), scheduling);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), Waits())
      .def(
          "chat",
          [](const Model& model, const Turns& turns, const GenerateOptions& options, nb::handle report,
             const SchedulerOptions& scheduling) {
            const std::vector<Message> messages = messages_of(turns);
            const Waiting waiting;
            return model.chat(messages, options, callbacks_of(report), scheduling);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  nb::class_<Scheduler>(m, "Scheduler")
      .def(nb::init<const Model&, const SchedulerOptions&>())
      .def("context_length", &Scheduler::context_length)
      .def("check", &Scheduler::check)
      .def("add", &Scheduler::add)
      .def("cancel", &Scheduler::cancel)
      .def("step", &Scheduler::step, Waits())
      .def("idle", &Scheduler::idle)
      .def("stats", [](const Scheduler& scheduler) {
        const SchedulerStats stats = scheduler.stats();
        return nb::make_tuple(stats.running, stats.waiting, stats.cache_bytes, stats.cache_bytes_used, stats.steps,
                              stats.prompt_tokens, stats.generated_tokens, stats.preemptions, stats.cached_tokens,
                              stats.cache_bytes_kept, stats.drafted_tokens, stats.accepted_tokens);
      });
}

}  // namespace

NB_MODULE(_llm, m) {
  wait_for_threads_at_exit();
  bind_tokenizer(m);
  bind_grammar(m);
  bind_options(m);
  bind_model(m);
  bind_published_models(m);
  bind_finetuning(m);
  bind_media_models(m);
}
