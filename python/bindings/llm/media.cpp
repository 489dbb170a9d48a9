// The pipelines of `frit.models` for images, speech and T5.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/variant.h>

#include <frit/models/speech.hpp>
#include <frit/models/text_to_text.hpp>
#include <frit/models/vision.hpp>

#include "../casters.hpp"
#include "../waiting.hpp"
#include "shared.hpp"

using namespace frit;
using namespace frit::models;

namespace {

template <class Pipeline, class Result>
auto over_images(Result (Pipeline::*method)(const std::vector<Image>&, const ImageOptions&) const) {
  return [method](const Pipeline& pipeline, const std::vector<Image>& images) {
    const Waiting waiting;
    return (pipeline.*method)(images, {notice_ctrl_c});
  };
}

void bind_vision(nb::module_& m) {
  nb::class_<ImageProcessor>(m, "ImageProcessor")
      .def("__init__",
           [](ImageProcessor* self, const std::string& name, const models::LoadOptions& options) {
             const Waiting waiting;
             new (self) ImageProcessor(name, options.download);
           })
      .def("process", &ImageProcessor::operator(), Waits());
  nb::class_<ImageEmbedder>(m, "ImageEmbedder")
      .def(nb::init<const std::string&, const models::LoadOptions&>(), Waits())
      .def("dimension", &ImageEmbedder::dimension)
      .def("embed", over_images(&ImageEmbedder::embed))
      .def("embed_texts", [](const ImageEmbedder& embedder, const Texts& texts) {
        const std::vector<std::string> strings = strings_of(texts);
        const Waiting waiting;
        return embedder.embed_texts(strings, {notice_ctrl_c});
      });
  nb::class_<ImageClassifier>(m, "ImageClassifier")
      .def(
          "__init__",
          [](ImageClassifier* self, const std::string& name, const models::LoadOptions& options, const Texts& labels,
             const std::optional<nb::bytes>& hypothesis) {
            ZeroShotOptions zero_shot{strings_of(labels)};
            if (hypothesis) zero_shot.hypothesis_template = string_of(*hypothesis);
            const Waiting waiting;
            new (self) ImageClassifier(name, options, zero_shot);
          },
          nb::arg("name"), nb::arg("options"), nb::arg("labels"), nb::arg("hypothesis").none())
      .def("labels", &ImageClassifier::labels)
      .def("scores", over_images(&ImageClassifier::scores))
      .def("classify", over_images(&ImageClassifier::classify));
}

void bind_speech(nb::module_& m) {
  m.def("read_audio", read_audio, Waits());
  m.def(
      "decode_audio",
      [](const nb::bytes& bytes, std::int64_t sample_rate, std::optional<double> max_seconds) {
        const std::string_view contents(bytes.c_str(), bytes.size());
        const Waiting waiting;
        return decode_audio(contents, sample_rate, max_seconds);
      },
      nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<Segment>(m, "Segment")
      .def(nb::init<double, double, std::string, llm::Tokens>())
      .def_ro("start", &Segment::start)
      .def_ro("end", &Segment::end)
      .def_ro("text", &Segment::text)
      .def_ro("tokens", &Segment::tokens);
  m.def("to_srt", to_srt);
  m.def("to_vtt", to_vtt);
  nb::class_<Transcript>(m, "Transcript")
      .def_ro("text", &Transcript::text)
      .def_ro("language", &Transcript::language)
      .def_ro("segments", &Transcript::segments);
  nb::class_<TranscribeOptions>(m, "TranscribeOptions")
      .def(nb::init<std::string, bool, bool, bool, std::int64_t>())
      .def_rw("max_new_tokens", &TranscribeOptions::max_new_tokens)
      .def_rw("progress", &TranscribeOptions::progress);
  nb::class_<Transcriber>(m, "Transcriber")
      .def(nb::init<const std::string&, const models::LoadOptions&>(), Waits())
      .def("name", &Transcriber::name)
      .def("sample_rate", &Transcriber::sample_rate)
      .def("features", &Transcriber::features, Waits())
      .def("transcribe", [](const Transcriber& transcriber, const Tensor& samples, TranscribeOptions options) {
        options.on_step = notice_ctrl_c;
        const Waiting waiting;
        return transcriber.transcribe(samples, options);
      });
}

}  // namespace

void bind_media_models(nb::module_& m) {
  bind_vision(m);
  bind_speech(m);
  nb::class_<TextToText>(m, "TextToText")
      .def(nb::init<const std::string&, const models::LoadOptions&>(), Waits())
      .def("generate", [](const TextToText& model, const Texts& prompts, const llm::GenerateOptions& options) {
        const std::vector<std::string> strings = strings_of(prompts);
        const Waiting waiting;
        return model.generate(strings, options, notice_ctrl_c);
      });
}
