// Gives the Python tests the operations that only frit::llm calls. It is not installed.
#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "ops/nn/sampling.hpp"

namespace nb = nanobind;
using namespace frit;

NB_MODULE(frit_internals, m) {
  using Settings = std::tuple<double, std::int64_t, double, double, std::uint64_t, std::uint64_t>;
  m.def("pack_sampling", [](const std::vector<Settings>& settings, Device device) {
    std::vector<ops::Sampling> rows;
    rows.reserve(settings.size());
    for (const auto& [temperature, top_k, top_p, min_p, seed, counter] : settings)
      rows.push_back({temperature, top_k, top_p, min_p, seed, counter});
    return ops::pack_sampling(rows, device);
  });
  m.def("sample_tokens", &ops::sample_tokens);
}
