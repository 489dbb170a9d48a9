#include "serve/embeddings.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "serve/replies.hpp"

namespace frit::serve {
namespace {

constexpr std::size_t most_inputs = 2048;

std::vector<llm::Tokens> read_rows(const Json& input, const models::Embedder& embedder) {
  const auto refuse_input = [] {
    refuse_field("input", "must be a string, a list of token ids, or a list of one of those");
  };
  if (input.is_string()) return embedder.tokenize({input.get<std::string>()});
  if (!input.is_array() || input.empty()) refuse_input();
  if (input.front().is_number()) return read_rows(Json::array({input}), embedder);
  if (input.size() > most_inputs) refuse_field("input", "has over ", most_inputs, " items");
  if (std::ranges::all_of(input, [](const Json& item) { return item.is_string(); }))
    return embedder.tokenize(input.get<std::vector<std::string>>());
  const auto is_id = [](const Json& id) { return is_whole(id, 0, INT32_MAX); };
  if (!std::ranges::all_of(input, [&](const Json& row) { return row.is_array() && std::ranges::all_of(row, is_id); }))
    refuse_input();
  return input.get<std::vector<llm::Tokens>>();
}

// Each has the fewest digits that give the same float32 again.
void append_floats(std::string& out, std::span<const float> values) {
  std::array<char, 32> digits{};
  out += '[';
  for (const float value : values)
    out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr) += ',';
  out.back() = ']';
}

void append_base64(std::string& out, std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  out.append(1, '"').append(base64({reinterpret_cast<const char*>(values.data()), values.size_bytes()})) += '"';
}

}  // namespace

Reply embed(const models::Embedder& embedder, const std::string& name, Worker& worker, const Json& request,
            const IsConnected& is_connected) {
  const std::string encoding = string_field(request, "encoding_format");
  if (!encoding.empty() && encoding != "float" && encoding != "base64")
    refuse_field("encoding_format", "must be 'float' or 'base64'");
  const std::int64_t dimension = embedder.dimension();
  if (whole(request, "dimensions", 1).value_or(dimension) != dimension)
    refuse_field("dimensions", "must be the model's own, which is ", dimension);
  const std::vector<llm::Tokens> rows = read_rows(field(request, "input"), embedder);

  std::vector<float> values;
  const auto task = [&](const Worker::Checkpoint& checkpoint) {
    values = embedder.embed_tokens(rows, {.on_batch = checkpoint}).to_vector<float>();
  };
  worker.run(task, is_connected);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    throw Refusal(500, "an embedding is not finite; the weights may be damaged, or the dtype too narrow");

  // It is written as text, since a `Json` of so many numbers would take longer than a GPU takes to compute them.
  std::string body = text(R"({"object":"list","model":)", spelled(name), R"(,"data":[)");
  std::int64_t tokens = 0;
  for (std::int64_t index = 0; index < std::ssize(rows); ++index) {
    body += text(index == 0 ? "" : ",", R"({"object":"embedding","index":)", index, R"(,"embedding":)");
    (encoding == "base64" ? append_base64 : append_floats)(body,
                                                           std::span(values).subspan(index * dimension, dimension));
    body += '}';
    tokens += std::ssize(rows[index]);
  }
  body += text(R"(],"usage":{"prompt_tokens":)", tokens, R"(,"total_tokens":)", tokens, "}}");
  return {200, std::move(body)};
}

}  // namespace frit::serve
