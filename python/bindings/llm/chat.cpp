#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <frit/llm/chat.hpp>

#include "../waiting.hpp"
#include "shared.hpp"

namespace nb = nanobind;
using namespace frit::llm;

namespace {

void bind_answers(nb::module_& m) {
  nb::class_<ToolCall>(m, "ToolCall")
      .def_ro("name", &ToolCall::name)
      .def_ro("arguments", &ToolCall::arguments)
      .def_ro("id", &ToolCall::id);
  nb::class_<Message>(m, "Message")
      .def_ro("content", &Message::content)
      .def_ro("has_content", &Message::has_content)
      .def_ro("reasoning", &Message::reasoning)
      .def_ro("tool_calls", &Message::tool_calls);
  nb::class_<AnswerDelta>(m, "AnswerDelta")
      .def("kind", [](const AnswerDelta& delta) { return static_cast<int>(delta.kind); })
      .def_ro("text", &AnswerDelta::text)
      .def_ro("call_index", &AnswerDelta::call_index)
      .def_ro("call_id", &AnswerDelta::call_id);
  nb::class_<AnswerParser>(m, "AnswerParser")
      .def(nb::init<const AnswerParser&>())
      .def(
          "step",
          [](AnswerParser& parser, const nb::bytes& text, std::optional<Token> token) {
            return parser.step(string_of(text), token);
          },
          nb::arg(), nb::arg().none())
      .def("finish", &AnswerParser::finish)
      .def("message", &AnswerParser::message, nb::rv_policy::copy);
}

}  // namespace

void bind_chat(nb::module_& m) {
  bind_answers(m);
  nb::class_<ChatOptions>(m, "ChatOptions")
      .def("__init__", [](ChatOptions* self, const Texts& tools, int choice, const nb::bytes& required, bool parallel,
                          const nb::bytes& schema, const nb::bytes& arguments) {
        new (self) ChatOptions{strings_of(tools),   static_cast<ToolChoice>(choice),
                               string_of(required), parallel,
                               string_of(schema),   string_of(arguments)};
      });
  nb::class_<ChatFormat>(m, "ChatFormat")
      .def(nb::init<const Tokenizer&>(), Waits())
      .def("prepare", [](const ChatFormat& format, const nb::bytes& turns, const ChatOptions& options) {
        const std::vector<Message> messages = parse_messages(string_of(turns));
        const Waiting waiting;
        ChatPrompt prompt = format.prepare(messages, options);
        return std::tuple(std::move(prompt.tokens), std::move(prompt.grammar), std::move(prompt.parser));
      });
  m.def("respond", [](const Model& model, const nb::bytes& turns, const ChatOptions& chat,
                      const GenerateOptions& options, const SchedulerOptions& scheduling, const nb::callable& report) {
    const std::vector<Message> messages = parse_messages(string_of(turns));
    const auto on_delta = [&report](const AnswerDelta& delta) {
      const nb::gil_scoped_acquire running;
      report(AnswerDelta(delta));
    };
    const Waiting waiting;
    return respond(model, messages, chat, options, {on_delta, notice_ctrl_c}, scheduling);
  });
}
