#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <frit/llm/grammar.hpp>

#include "../waiting.hpp"
#include "shared.hpp"

namespace nb = nanobind;
using frit::llm::Grammar;
using frit::llm::Tokenizer;

namespace {

auto from_text(Grammar (*make)(const Tokenizer&, std::string_view)) {
  return [make](const Tokenizer& tokenizer, const nb::bytes& bytes) {
    const std::string text = string_of(bytes);
    const Waiting waiting;
    return make(tokenizer, text);
  };
}

}  // namespace

void bind_grammar(nb::module_& m) {
  nb::class_<Grammar>(m, "Grammar")
      .def_static("json_schema", from_text(Grammar::json_schema))
      .def_static("literal", from_text(Grammar::literal))
      .def_static("text_until", from_text(Grammar::text_until))
      .def_static("text_without",
                  [](const Tokenizer& tokenizer, const nb::bytes& marker, bool only_at_start) {
                    return Grammar::text_without(tokenizer, string_of(marker), only_at_start);
                  })
      .def_static("json_object", &Grammar::json_object, Waits())
      .def_static("token", &Grammar::token, Waits())
      .def_static("any_text", &Grammar::any_text, Waits())
      .def_static("sequence", &Grammar::sequence, Waits())
      .def_static("choice", &Grammar::choice, Waits())
      .def_static("repeat", &Grammar::repeat, nb::arg(), nb::arg(), nb::arg().none(), Waits())
      .def("is_for", &Grammar::is_for, Waits())
      .def("matches", &Grammar::matches, Waits());
}
