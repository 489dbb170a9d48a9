#pragma once

#include <nanobind/nanobind.h>

#include <frit/hub.hpp>
#include <vector>

// Text comes as bytes, so that the library is the one to refuse a lone surrogate.
using Texts = std::vector<nanobind::bytes>;

inline std::string string_of(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string> strings_of(const Texts& texts) {
  std::vector<std::string> strings;
  strings.reserve(texts.size());
  for (const nanobind::bytes& text : texts) strings.push_back(string_of(text));
  return strings;
}

inline void notice_ctrl_c() {
  const nanobind::gil_scoped_acquire running;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

inline frit::hub::DownloadOptions download_options(const std::string& revision, bool offline, bool progress) {
  return {.revision = revision,
          .local_files_only = offline,
          .progress = progress,
          .on_progress = [](std::int64_t, std::int64_t) { notice_ctrl_c(); }};
}

void bind_chat(nanobind::module_& m);
void bind_finetuning(nanobind::module_& m);
void bind_grammar(nanobind::module_& m);
void bind_published_models(nanobind::module_& m);
void bind_media_models(nanobind::module_& m);
