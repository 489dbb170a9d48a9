#include "serve/requests.hpp"

#include <charconv>

#include "serve/chat_request.hpp"
#include "serve/fields.hpp"

namespace frit::serve {
namespace {

constexpr std::int64_t most_choices = 128;
constexpr std::size_t most_stops = 16;
constexpr std::size_t longest_stop = 256;
constexpr std::int64_t most_alternatives = 20;
constexpr int largest_bias = 100;
constexpr std::int64_t default_completion_tokens = 16;

// To ignore one of these would be to answer another question.
void refuse_what_is_unsupported(const Json& request) {
  if (!field(request, "functions").empty()) refuse_field("functions", "is not supported; use 'tools'");
  if (!field(request, "audio").empty()) refuse_field("audio", "is not supported");
  if (const Json& suffix = field(request, "suffix"); !suffix.is_null() && suffix != Json(""))
    refuse_field("suffix", "is not supported");
  if (whole(request, "best_of", 1) > whole(request, "n", 1).value_or(1)) refuse_field("best_of", "is not supported");
}

void refuse_tools(const Json& request) {
  if (!field(request, "tools").empty()) refuse_field("tools", "needs a chat; use /v1/chat/completions");
}

std::vector<std::string> read_stops(const Json& given) {
  const auto refuse_stops = [] {
    refuse_field("stop", "must be a string, or a list of up to ", most_stops, ", of up to ", longest_stop,
                 " bytes each");
  };
  if (given.is_object() || given.size() > most_stops) refuse_stops();
  std::vector<std::string> stops;
  for (const Json& stop : given) {  // A lone string is a range of one.
    if (!stop.is_string() || stop.get_ref<const std::string&>().size() > longest_stop) refuse_stops();
    if (stop != Json("")) stops.push_back(stop.get<std::string>());
  }
  return stops;
}

std::map<llm::Token, double> read_bias(const Json& given, std::int64_t vocab_size) {
  const auto refuse_bias = [&] {
    refuse_field("logit_bias", "must map token ids from 0 to ", vocab_size - 1, " to numbers from ", -largest_bias,
                 " to ", largest_bias);
  };
  if (!given.is_null() && !given.is_object()) refuse_bias();
  std::map<llm::Token, double> bias;
  for (const auto& [digits, amount] : given.items()) {
    llm::Token id = -1;
    const char* const end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, id).ptr != end || id < 0 || id >= vocab_size || !amount.is_number() ||
        std::abs(amount.get<double>()) > largest_bias)
      refuse_bias();
    bias[id] = amount.get<double>();
  }
  return bias;
}

std::optional<std::int64_t> read_token_limit(const Json& request) {
  return whole(request, field(request, "max_completion_tokens").is_null() ? "max_tokens" : "max_completion_tokens", 0);
}

llm::Tokens read_ids(const Json& list, const char* name, const llm::Model& model) {
  if (!list.is_array() || list.empty()) refuse_field(name, "must be a list of at least one token id");
  llm::Tokens ids;
  for (const Json& id : list) {
    if (!is_whole(id, 0, model.vocab_size() - 1))
      refuse_field(name, "must hold token ids from 0 to ", model.vocab_size() - 1, ", but item ", ids.size(),
                   " is none");
    ids.push_back(id.get<llm::Token>());
  }
  return ids;
}

std::vector<const Json*> prompts_in(const Json& given) {
  if (given.is_string()) return {&given};
  if (!given.is_array() || given.empty())
    refuse_field("prompt", "must be a string, a list of token ids, or a list of those");
  if (given.front().is_number()) return {&given};
  std::vector<const Json*> prompts;
  for (const Json& prompt : given) prompts.push_back(&prompt);
  return prompts;
}

std::optional<llm::ChatFormat> format_of(const llm::Model& model) try {
  return llm::ChatFormat(model.tokenizer());
} catch (const FileError&) {
  return std::nullopt;
}

}  // namespace

RequestReader::RequestReader(llm::Model model, std::string name, std::int64_t context_length)
    : model_(std::move(model)),
      name_(std::move(name)),
      context_length_(context_length),
      sampling_defaults_(model_.generation_defaults({.temperature = 1})),
      format_(format_of(model_)) {}

const llm::ChatFormat& RequestReader::format() const {
  if (format_) return *format_;
  static_cast<void>(model_.tokenizer());  // It raises the reason.
  throw Refusal(400, "the model has no tokenizer");
}

llm::GenerateOptions RequestReader::read_options(const Json& request, llm::GenerateOptions defaults) const {
  refuse_what_is_unsupported(request);
  llm::GenerateOptions options = std::move(defaults);
  options.temperature = real(request, "temperature", options.temperature, 0, 2);
  options.top_k = std::max<std::int64_t>(whole(request, "top_k", -1).value_or(options.top_k), 0);
  options.top_p = real(request, "top_p", options.top_p, 0, 1);
  options.min_p = real(request, "min_p", options.min_p, 0, 1);
  options.repetition_penalty = real(request, "repetition_penalty", options.repetition_penalty, 0.01, 100);
  options.presence_penalty = real(request, "presence_penalty", options.presence_penalty, -2, 2);
  options.frequency_penalty = real(request, "frequency_penalty", options.frequency_penalty, -2, 2);
  options.logit_bias = read_bias(field(request, "logit_bias"), model_.vocab_size());
  options.stop = read_stops(field(request, "stop"));
  options.ignore_eos = flag(request, "ignore_eos");
  if (const Json& seed = field(request, "seed"); !seed.is_null()) {
    if (!seed.is_number_integer()) refuse_field("seed", "must be a whole number");
    options.seed = seed.get<std::uint64_t>();
  }
  const std::string name = string_field(request, "model");
  if (name != name_ && std::ranges::count(model_.adapter_names(), name) > 0) options.adapter = name;
  return options;
}

Order RequestReader::start_order(const Json& request, const llm::GenerateOptions& options) const {
  return {.model = options.adapter.empty() ? name_ : options.adapter,
          .sequences = {},
          .choices_per_prompt = whole(request, "n", 1, most_choices).value_or(1),
          .streams = flag(request, "stream"),
          .streams_usage = flag(field(request, "stream_options"), "include_usage")};
}

void RequestReader::add_prompt(Order& order, const char* param, Sequence sequence, std::int64_t default_tokens) const {
  const std::int64_t room = context_length_ - std::ssize(sequence.prompt);
  std::optional<std::int64_t>& limit = sequence.options.max_new_tokens;
  if (sequence.prompt.empty()) refuse_field(param, "must not be empty");
  if (limit.value_or(1) > room)
    throw Refusal(400,
                  text("the context length is ", context_length_, " tokens, but the request has ",
                       sequence.prompt.size(), " in its prompt and asks for ", limit.value_or(1), " more"),
                  param, "context_length_exceeded");
  limit = limit.value_or(std::min(room, default_tokens));
  for (std::int64_t choice = 0; choice < order.choices_per_prompt; ++choice) {
    order.sequences.push_back(sequence);
    if (sequence.options.seed) ++*sequence.options.seed;
  }
}

Order RequestReader::chat(const Json& request) const {
  llm::GenerateOptions options = read_options(request, sampling_defaults_);
  options.max_new_tokens = read_token_limit(request);
  options.is_chat = true;
  const std::int64_t alternatives = whole(request, "top_logprobs", 0, most_alternatives).value_or(0);
  if (flag(request, "logprobs")) options.logprobs = alternatives;
  if (alternatives > 0 && !options.logprobs) refuse_field("top_logprobs", "needs 'logprobs' to be true");
  Order order = start_order(request, options);
  llm::ChatPrompt prompt = format().prepare(read_messages(request), read_chat_options(request));
  options.grammar = std::move(prompt.grammar);
  order.parser = std::move(prompt.parser);
  add_prompt(order, "messages", {std::move(prompt.tokens), std::move(options)}, no_limit);
  return order;
}

Order RequestReader::completion(const Json& request) const {
  refuse_tools(request);
  llm::GenerateOptions options = read_options(request, sampling_defaults_);
  options.max_new_tokens = read_token_limit(request);
  if (field(request, "logprobs") != Json(false)) options.logprobs = whole(request, "logprobs", 0, most_alternatives);
  if (const std::string schema = read_response_schema(request); !schema.empty())
    options.grammar = format().json_schema(schema);
  Order order = start_order(request, options);
  order.echoes = flag(request, "echo");
  options.prompt_logprobs = order.echoes && options.logprobs;
  const llm::Tokenizer& tokenizer = model_.tokenizer();
  const std::vector<const Json*> prompts = prompts_in(field(request, "prompt"));
  if (std::ssize(prompts) * order.choices_per_prompt > most_choices)
    refuse_field("prompt", "and 'n' ask for over ", most_choices, " choices");
  for (const Json* prompt : prompts) {
    llm::Tokens ids = prompt->is_string() ? tokenizer.encode(prompt->get_ref<const std::string&>())
                                          : read_ids(*prompt, "prompt", model_);
    add_prompt(order, "prompt", {std::move(ids), options}, default_completion_tokens);
  }
  return order;
}

Order RequestReader::generate(const Json& request) const {
  refuse_tools(request);
  llm::GenerateOptions options = read_options(request, {});
  options.max_new_tokens = whole(request, "max_new_tokens", 0);
  Order order = start_order(request, options);
  const auto refuse_here = [](const char* name) { refuse_field(name, "is not supported here; use /v1/completions"); };
  if (order.streams) refuse_here("stream");
  if (order.choices_per_prompt > 1) refuse_here("n");
  if (const Json& logprobs = field(request, "logprobs"); !logprobs.is_null() && logprobs != Json(false))
    refuse_here("logprobs");
  if (!read_response_schema(request).empty()) refuse_here("response_format");
  add_prompt(order, "token_ids", {read_ids(field(request, "token_ids"), "token_ids", model_), std::move(options)},
             default_completion_tokens);
  return order;
}

}  // namespace frit::serve
