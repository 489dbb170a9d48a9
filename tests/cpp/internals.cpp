// Gives the Python tests the operations that only frit::llm calls. It is not installed.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "ops/nn/paged_cache.hpp"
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

  nb::class_<ops::PagedLayout>(m, "PagedLayout").def(nb::init<std::int64_t, std::int64_t, DType, bool>());
  m.def("page_bytes", &ops::page_bytes);
  m.def("grow_pages", [](const ops::PagedLayout& layout, const std::optional<Tensor>& old, std::int64_t pages,
                         Device device) { return ops::grow_pages(layout, old.value_or(Tensor()), pages, device); });
  using Run = std::tuple<std::int64_t, std::int64_t, std::vector<std::int32_t>>;
  m.def("make_block_table", [](const ops::PagedLayout& layout, const std::vector<Run>& given, std::int64_t tokens,
                               std::int64_t pages, Device device) {
    std::vector<ops::PagedRun> runs;
    runs.reserve(given.size());
    for (const auto& [position, count, own_pages] : given) runs.push_back({position, count, own_pages});
    return ops::make_block_table(layout, runs, tokens, pages, device);
  });
  m.def("paged_attention", [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& block_table,
                              double scale, bool is_short, Tensor keys, Tensor values) {
    Tensor result = ops::paged_attention(query, key, value, block_table, {scale, 0, 0, is_short}, keys, values);
    return std::tuple(result, keys, values);
  });
}
