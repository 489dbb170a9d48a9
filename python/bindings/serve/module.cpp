// The extension module under `frit.serve`. `frit._llm` is always loaded first.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <frit/serve.hpp>

#include "../waiting.hpp"

namespace nb = nanobind;
using frit::serve::Models;
using frit::serve::Server;

namespace {

void bind_server(nb::module_& m) {
  nb::class_<Models>(m, "Models")
      .def(nb::init<>())
      .def_rw("language", &Models::language)
      .def_rw("embedder", &Models::embedder)
      .def_rw("transcriber", &Models::transcriber);
  nb::class_<Server>(m, "Server")
      .def(
          "__init__",
          [](Server* self, const Models& models, const std::string& host, int port, const std::string& key,
             const std::string& name, const frit::llm::SchedulerOptions& scheduling, std::int64_t max_queue,
             std::int64_t max_body_bytes, std::int64_t drain_milliseconds, const std::vector<std::string>& hosts,
             const std::vector<std::string>& origins, std::int64_t max_audio_bytes) {
            new (self) Server(models, {host, port, key, name, scheduling, max_queue, max_body_bytes,
                                       std::chrono::milliseconds(drain_milliseconds), hosts, origins, max_audio_bytes});
          },
          Waits())
      .def("port", &Server::port)
      .def("url", &Server::url)
      .def("stop", &Server::stop, Waits());
}

}  // namespace

NB_MODULE(_serve, m) {
  wait_for_threads_at_exit();
  bind_server(m);
}
