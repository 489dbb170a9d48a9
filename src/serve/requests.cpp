#include "serve/requests.hpp"

#include <limits>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "serve/refusal.hpp"

namespace frit::serve {
namespace {

using Json = nlohmann::json;

constexpr int deepest_json = 32;
constexpr std::int64_t most_choices = 128;
constexpr std::size_t most_stops = 16;
constexpr std::size_t longest_stop = 256;
constexpr std::int64_t default_completion_tokens = 16;
constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

template <class... Parts>
[[noreturn]] void refuse(const char* param, const Parts&... parts) {
  throw Refusal(400, text("'", param, "' ", parts...), param);
}

void check_depth(std::string_view body) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (body[i] == '\\') ++i;
    } else if (body[i] == ']' || body[i] == '}') {
      --depth;
    } else if ((body[i] == '[' || body[i] == '{') && ++depth > deepest_json) {
      throw Refusal(400, text("the body's JSON is nested more than ", deepest_json, " levels deep"));
    }
  }
}

Json parse(std::string_view body) {
  check_depth(body);
  try {
    Json request = Json::parse(body);
    if (!request.is_object()) throw Refusal(400, "the body must be a JSON object");
    return request;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw Refusal(400, text("the body is not valid JSON: ", reason.substr(reason.find(' ') + 1, 200)));
  }
}

// Null if it is absent, which clients take to mean the same.
const Json& field(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

bool flag(const Json& object, const char* name) {
  const Json& value = field(object, name);
  if (!value.is_null() && !value.is_boolean()) refuse(name, "must be true or false");
  return value.is_boolean() && value.get<bool>();
}

double real(const Json& object, const char* name, double otherwise, double low, double high) {
  const Json& value = field(object, name);
  if (value.is_null()) return otherwise;
  if (!value.is_number() || value.get<double>() < low || value.get<double>() > high)
    refuse(name, "must be a number from ", low, " to ", high);
  return value.get<double>();
}

bool is_whole(const Json& value, std::int64_t low, std::int64_t high) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<std::uint64_t>() > no_limit)) return false;
  return value.get<std::int64_t>() >= low && value.get<std::int64_t>() <= high;
}

std::optional<std::int64_t> whole(const Json& object, const char* name, std::int64_t low,
                                  std::int64_t high = no_limit) {
  const Json& value = field(object, name);
  if (value.is_null()) return std::nullopt;
  if (!is_whole(value, low, high))
    refuse(name, "must be a whole number from ", low, high == no_limit ? " on" : text(" to ", high));
  return value.get<std::int64_t>();
}

// To ignore one of these would be to answer another question.
void refuse_what_is_unsupported(const Json& request) {
  for (const char* name : {"tools", "functions", "logit_bias", "audio"}) {
    if (!field(request, name).empty()) refuse(name, "is not supported");
  }
  const Json& logprobs = field(request, "logprobs");
  if (!logprobs.is_null() && logprobs != Json(false)) refuse("logprobs", "is not supported");
  if (const Json& suffix = field(request, "suffix"); !suffix.is_null() && suffix != Json(""))
    refuse("suffix", "is not supported");
  if (whole(request, "best_of", 1) > whole(request, "n", 1).value_or(1)) refuse("best_of", "is not supported");
  const Json& format = field(request, "response_format");
  if (!format.is_null() && field(format, "type") != "text") refuse("response_format", "can only be of type 'text'");
}

std::vector<std::string> read_stops(const Json& given) {
  const auto refuse_stops = [] {
    refuse("stop", "must be a string, or a list of up to ", most_stops, ", of up to ", longest_stop, " bytes each");
  };
  if (given.is_object() || given.size() > most_stops) refuse_stops();
  std::vector<std::string> stops;
  for (const Json& stop : given) {  // A lone string is a range of one.
    if (!stop.is_string() || stop.get_ref<const std::string&>().size() > longest_stop) refuse_stops();
    if (stop != Json("")) stops.push_back(stop.get<std::string>());
  }
  return stops;
}

llm::GenerateOptions read_options(const Json& request, double default_temperature) {
  const Json& seed = field(request, "seed");
  if (!seed.is_null() && !seed.is_number_integer()) refuse("seed", "must be a whole number");
  return {.temperature = real(request, "temperature", default_temperature, 0, 2),
          .top_k = std::max<std::int64_t>(whole(request, "top_k", -1).value_or(0), 0),
          .top_p = real(request, "top_p", 1, 0, 1),
          .repetition_penalty = real(request, "repetition_penalty", 1, 0.01, 100),
          .presence_penalty = real(request, "presence_penalty", 0, -2, 2),
          .frequency_penalty = real(request, "frequency_penalty", 0, -2, 2),
          .seed = seed.is_null() ? std::nullopt : std::optional(seed.get<std::uint64_t>()),
          .stop = read_stops(field(request, "stop")),
          .ignore_eos = flag(request, "ignore_eos")};
}

llm::Tokens read_ids(const Json& list, const char* name, const llm::Model& model) {
  if (!list.is_array() || list.empty()) refuse(name, "must be a list of at least one token id");
  llm::Tokens ids;
  for (const Json& id : list) {
    if (!is_whole(id, 0, model.vocab_size() - 1))
      refuse(name, "must hold token ids from 0 to ", model.vocab_size() - 1, ", but item ", ids.size(), " is none");
    ids.push_back(id.get<llm::Token>());
  }
  return ids;
}

std::vector<const Json*> prompts_in(const Json& given) {
  if (given.is_string()) return {&given};
  if (!given.is_array() || given.empty()) refuse("prompt", "must be a string, a list of token ids, or a list of those");
  if (given.front().is_number()) return {&given};
  std::vector<const Json*> prompts;
  for (const Json& prompt : given) prompts.push_back(&prompt);
  return prompts;
}

std::string read_content(const Json& content) {
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_array()) refuse("messages", "must each have a content that is a string or a list of text parts");
  std::string joined;
  for (const Json& part : content) {
    if (field(part, "type") != "text" || !field(part, "text").is_string())
      refuse("messages", "can hold only parts of type 'text'");
    append_item(joined, field(part, "text").get_ref<const std::string&>(), "\n");
  }
  return joined;
}

std::vector<llm::Message> read_messages(const Json& given) {
  if (!given.is_array() || given.empty()) refuse("messages", "must be a list of at least one message");
  std::vector<llm::Message> messages;
  for (const Json& message : given) {
    const Json& role = field(message, "role");
    if (role != "system" && role != "developer" && role != "user" && role != "assistant")
      refuse("messages", "must each have the role 'system', 'developer', 'user' or 'assistant'");
    if (!field(message, "tool_calls").empty()) refuse("messages", "cannot hold tool calls");
    messages.push_back(
        {role == "developer" ? "system" : role.get<std::string>(), read_content(field(message, "content"))});
  }
  return messages;
}

const char* name_of_limit(Endpoint endpoint, const Json& request) {
  if (endpoint == Endpoint::Generate) return "max_new_tokens";
  return field(request, "max_completion_tokens").is_null() ? "max_tokens" : "max_completion_tokens";
}

}  // namespace

Order read_order(Endpoint endpoint, std::string_view body, const llm::Model& model, std::int64_t context_length) {
  const Json request = parse(body);
  refuse_what_is_unsupported(request);
  if (const Json& name = field(request, "model"); !name.is_null() && !name.is_string())
    refuse("model", "must be a string");
  const bool takes_ids = endpoint == Endpoint::Generate;
  const llm::GenerateOptions options = read_options(request, takes_ids ? 0 : 1);
  const std::optional<std::int64_t> limit = whole(request, name_of_limit(endpoint, request), 0);
  const std::int64_t choices = whole(request, "n", 1, takes_ids ? 1 : most_choices).value_or(1);
  const bool echoes = endpoint == Endpoint::Completions && flag(request, "echo");
  Order order{.streams = flag(request, "stream"),
              .streams_usage = flag(field(request, "stream_options"), "include_usage")};
  if (takes_ids && order.streams) refuse("stream", "is not supported here; use /v1/completions");

  const auto add = [&](const char* name, const llm::Tokens& prompt) {
    const std::int64_t room = context_length - std::ssize(prompt);
    if (prompt.empty()) refuse(name, "must not be empty");
    if (limit.value_or(1) > room)
      throw Refusal(400,
                    text("the context length is ", context_length, " tokens, but the request has ", prompt.size(),
                         " in its prompt and asks for ", limit.value_or(1), " more"),
                    name, "context_length_exceeded");
    Sequence sequence{prompt, options};
    sequence.options.is_chat = endpoint == Endpoint::Chat;
    sequence.options.max_new_tokens =
        limit.value_or(endpoint == Endpoint::Chat ? room : std::min(room, default_completion_tokens));
    order.prompt_tokens += std::ssize(prompt);
    const std::string echo = echoes ? model.tokenizer().decode(prompt, {.skip_special_tokens = true}) : "";
    for (std::int64_t choice = 0; choice < choices; ++choice) {
      order.sequences.push_back(sequence);
      order.echoes.push_back(echo);
      if (sequence.options.seed) ++*sequence.options.seed;
    }
  };
  if (takes_ids) {
    add("token_ids", read_ids(field(request, "token_ids"), "token_ids", model));
    return order;
  }
  const llm::Tokenizer& tokenizer = model.tokenizer();
  if (endpoint == Endpoint::Chat) {
    add("messages", tokenizer.apply_chat_template(read_messages(field(request, "messages")), {true}));
    return order;
  }
  const std::vector<const Json*> prompts = prompts_in(field(request, "prompt"));
  if (std::ssize(prompts) * choices > most_choices) refuse("prompt", "and 'n' ask for over ", most_choices, " choices");
  for (const Json* prompt : prompts) {
    add("prompt", prompt->is_string() ? tokenizer.encode(prompt->get_ref<const std::string&>())
                                      : read_ids(*prompt, "prompt", model));
  }
  return order;
}

}  // namespace frit::serve
