// The extension module under `frit.hub`. `frit._core`, which is always loaded first, translates its exceptions.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <frit/hub.hpp>

#include "../waiting.hpp"

namespace nb = nanobind;

NB_MODULE(_hub, m) {
  wait_for_threads_at_exit();
  m.def(
      "download",
      [](const std::string& repo_id, const std::string& filename, const std::string& revision,
         const std::filesystem::path& cache, const std::string& endpoint, const std::optional<std::string>& token,
         bool offline, bool progress, const std::function<void(std::int64_t, std::int64_t)>& report) {
        const Waiting waiting;
        return frit::hub::download(repo_id, filename, {revision, cache, endpoint, token, offline, progress, report});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
}
