#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <frit/io.hpp>
#include <frit/llm.hpp>
#include <frit/models/finetune.hpp>
#include <frit/ops.hpp>
#include <frit/random.hpp>
#include <frit/runtime.hpp>
#include <frit/serve.hpp>
#include <frit/settings.hpp>
#include <fstream>
#include <thread>

using namespace frit;
using namespace frit::llm;

namespace {

// A Llama of one layer, whose tokens are the end token, a space, the letters, and "ab".
std::filesystem::path tiny_folder() {
  auto folder = std::filesystem::temp_directory_path() / ("frit-llm-" + std::to_string(getpid()));
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "config.json") << R"({"model_type": "llama", "vocab_size": 29, "hidden_size": 16,
      "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 100000,
      "eos_token_id": 0})";
  std::string letters;
  for (char letter = 'a'; letter <= 'z'; ++letter)
    letters += std::string(", \"") + letter + "\": " + std::to_string(letter - 'a' + 2);
  std::ofstream(folder / "tokenizer.json") << R"({"added_tokens": [{"id": 0, "content": "<end>", "special": true}],
      "normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "ByteLevel"},
      "model": {"merges": ["a b"], "vocab": {"\u0120": 1, "ab": 28)"
                                           << letters << "}}}";
  std::ofstream(folder / "chat_template.jinja") << "{% for m in messages %}{{ m.content | trim }}<end>{% endfor %}";
  manual_seed(0);
  StateDict weights{{"model.embed_tokens.weight", randn({29, 16})}, {"lm_head.weight", randn({29, 16})}};
  for (const std::string name : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"})
    weights["model." + name + ".weight"] = ones({16});
  for (const std::string name :
       {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
    weights["model.layers.0." + name + "_proj.weight"] = randn({16, 16}) * 0.4;
  save(weights, folder / "model.safetensors");
  return folder;
}

Model tiny_model() {
  const std::filesystem::path folder = tiny_folder();
  Model model = llm::load(folder.string());
  std::filesystem::remove_all(folder);
  return model;
}

class Client {
 public:
  Client(int port, const std::string& path, const std::string& body = "") : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    const std::string request = (body.empty() ? "GET " : "POST ") + path + " HTTP/1.1\r\nConnection: close\r\n" +
                                "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
    EXPECT_EQ(write(socket_, request.data(), request.size()), std::ssize(request));
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { close(socket_); }

  [[nodiscard]] bool hears(std::string_view part) const {
    std::string heard;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = read(socket_, buffer.data(), buffer.size())) > 0;) {
      if (heard.append(buffer.data(), count).find(part) != std::string::npos) return true;
    }
    return false;
  }

 private:
  int socket_;
};

const std::string endless = R"({"prompt": "a", "max_tokens": 99999, "ignore_eos": true, "stream": true})";
const GenerateOptions forty{.max_new_tokens = 40, .ignore_eos = true};

TEST(Finetune, AnAdapterLearnsACompletion) {
  const std::filesystem::path folder = tiny_folder();
  std::ofstream(folder / "data.jsonl") << R"({"prompt": "x", "completion": "yz"})";
  const FitResult result =
      models::finetune(folder.string(), folder / "data.jsonl", folder / "out", {.epochs = 60, .lr = 0.02});
  const Model tuned = llm::load((folder / "out").string());
  std::filesystem::remove_all(folder);
  EXPECT_EQ(result.steps, 60);
  EXPECT_EQ(tuned.generate({25}, {.max_new_tokens = 5, .temperature = 0}), (Tokens{26, 27, 0}));
}

TEST(LanguageModel, TokenizesTextAndChats) {
  const Tokenizer tokenizer = tiny_model().tokenizer();
  EXPECT_EQ(tokenizer.encode("cab a<end>"), (Tokens{4, 28, 1, 2, 0}));
  EXPECT_EQ(tokenizer.decode({4, 28, 1, 0}), "cab <end>");
  EXPECT_EQ(tokenizer.apply_chat_template({{"user", " <end> "}}), (Tokens{6, 15, 5, 0}));
  EXPECT_THROW(static_cast<void>(tokenizer.encode("a\xed\xa0\x80")), ValueError);
}

TEST(LanguageModel, ParsesToolCallsAsTheyCome) {
  const std::vector<Message> messages = parse_messages(R"([{"role": "user", "content": "a"}])");
  const ChatOptions options{.tools = {R"({"type": "function", "function": {"name": "f"}})"}};
  AnswerParser parser = ChatFormat(tiny_model().tokenizer()).prepare(messages, options).parser;
  EXPECT_TRUE(parser.step("<tool_").empty());
  EXPECT_EQ(parser.step(R"(call>{"name": "f", "arguments": {"a)").size(), 2U);
  EXPECT_EQ(parser.step(R"(": 1}}</tool_call>)").at(0).text, R"(": 1})");
  EXPECT_TRUE(parser.finish().empty());
  EXPECT_EQ(parser.message().tool_calls.at(0).arguments, R"({"a": 1})");
  EXPECT_FALSE(parser.message().has_content);
}

TEST(LanguageModel, EncodesPaddedPairs) {
  const Tokenizer tokenizer = tiny_model().tokenizer();
  const BatchOptions options{.text_pairs = {"def", "e"}, .truncation = Truncation::LongestFirst, .max_length = 4};
  const TokenBatch batch = tokenizer.encode_batch({"cab", "a"}, options);
  using Values = std::vector<std::int64_t>;
  EXPECT_EQ(batch.input_ids.to_vector<std::int64_t>(), (Values{4, 28, 5, 6, 2, 6, 0, 0}));
  EXPECT_EQ(batch.attention_mask.to_vector<std::int64_t>(), (Values{1, 1, 1, 1, 1, 1, 0, 0}));
  EXPECT_EQ(batch.token_type_ids.to_vector<std::int64_t>(), (Values{0, 0, 1, 1, 0, 1, 0, 0}));
  EXPECT_THROW(static_cast<void>(tokenizer.encode_batch({"a"}, options)), ValueError);
}

TEST(LanguageModel, RequestsThatGiveWayEndAsTheyWouldAlone) {
  const Model model = tiny_model();
  const std::vector<Tokens> prompts{Tokens(50, 3), {4, 5}, Tokens(31, 6), {7}};
  const GenerateOptions sampled{
      .max_new_tokens = 40, .temperature = 2, .top_k = 9, .top_p = 0.9, .seed = 1, .stop = {"zz"}};
  for (const GenerateOptions& options : {forty, sampled}) {
    const std::vector<Tokens> results =
        model.generate_batch(prompts, options, {}, {.prefill_chunk = 8, .max_cache_bytes = 4 * 4096});
    for (std::size_t i = 0; i < prompts.size(); ++i) EXPECT_EQ(results[i], model.generate(prompts[i], options));
  }
}

TEST(LanguageModel, DraftsAndCachedTurnsChangeNoToken) {
  const Model model = tiny_model();
  const GenerateOptions options{
      .max_new_tokens = 40, .temperature = 1, .presence_penalty = -0.5, .seed = 1, .ignore_eos = true, .logprobs = 2};
  for (const auto& draft : {std::shared_ptr<Model>(), std::make_shared<Model>(model)}) {
    Scheduler scheduler(model, {.max_cache_bytes = 6 * 4096, .draft_tokens = 3, .draft_model = draft});
    Tokens text{4, 5};
    for (int turn = 0; turn < 3; ++turn) {
      const Tokens expected = model.generate(text, options, {}, {.prefix_cache = false});
      const std::int64_t number = scheduler.add(text, options);
      scheduler.add(Tokens(40, turn), options);
      while (!scheduler.idle()) {
        for (const Update& update : scheduler.step()) {
          if (update.request == number) text.push_back(update.logprobs.at(0).token);
        }
      }
      EXPECT_EQ(Tokens(text.end() - 40, text.end()), expected);
    }
    EXPECT_GT(scheduler.stats().cached_tokens, 0);
    EXPECT_GT(scheduler.stats().accepted_tokens, 0);
  }
}

TEST(LanguageModel, TheSchedulerOutlivesAFullDevice) {
  const Model model = tiny_model();
  Scheduler scheduler(model);
  scheduler.add(Tokens(5000, 3));
  set_memory_limit(Device(), stats().bytes_in_use + 4096);
  const std::vector<Update> updates = scheduler.step();
  set_memory_limit(Device(), 0);
  ASSERT_EQ(updates.size(), 1);
  EXPECT_EQ(updates[0].finish_reason, FinishReason::Error);
  EXPECT_THROW(std::rethrow_exception(updates[0].error), OutOfMemory);
  scheduler.add({3}, {.max_new_tokens = 1});
  EXPECT_EQ(scheduler.step().at(0).token, model.generate({3}, forty).front());
  EXPECT_TRUE(scheduler.idle());
}

TEST(Server, ServesClientsWhileOthersLeaveOrErr) {
  const Model model = tiny_model();
  serve::Server server(model, {.port = 0, .scheduling = {.max_batch = 8, .prefill_chunk = 16}});
  const int port = server.port();
  const auto client = [&](Token first) {
    std::string expected = "[" + std::to_string(first);
    for (const Token id : model.generate({first}, forty)) expected += "," + std::to_string(id);
    const std::string request = R"({"max_new_tokens": 40, "ignore_eos": true, "token_ids": [)" + std::to_string(first);
    EXPECT_TRUE(Client(port, "/v1/completions", endless).hears(first % 2 == 0 ? "200 OK" : "data: "));
    EXPECT_TRUE(Client(port, "/v1/generate", request).hears("400 Bad Request"));
    EXPECT_TRUE(Client(port, "/v1/generate", request + "]}").hears(expected + "]"));
    EXPECT_TRUE(Client(port, "/v1/chat/completions",
                       R"({"messages": [{"role": "user", "content": "abc"}], "n": 2, "max_tokens": 3, "stream": true})")
                    .hears("[DONE]"));
    EXPECT_TRUE(Client(port, "/metrics").hears("frit_steps_total"));
  };
  std::vector<std::jthread> clients;
  clients.reserve(64);
  for (int number = 0; number < 64; ++number) clients.emplace_back(client, number % 29);
}

TEST(Server, StopsWithRequestsUnderWay) {
  serve::Server server(tiny_model(), {.port = 0, .drain_timeout = std::chrono::milliseconds(20)});
  const Client client(server.port(), "/v1/completions", endless);
  ASSERT_TRUE(client.hears("data: "));
  const std::jthread stopper([&] { server.stop(); });
  EXPECT_TRUE(client.hears("shut down before the request had finished"));
  server.stop();
}

}  // namespace
