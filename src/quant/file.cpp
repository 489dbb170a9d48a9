// A matrix NAME is the tensors NAME.codes, NAME.scales and NAME.zero_points, and one line of metadata.
#include <array>
#include <charconv>

#include "core/control_characters.hpp"
#include "core/text.hpp"
#include "frit/quant.hpp"
#include "io/shards.hpp"

namespace frit::quant {
namespace {

constexpr std::string_view version_key = "frit.quantization.version";
constexpr std::string_view version = "1";
constexpr std::string_view matrix_prefix = "frit.quantization.matrix.";

// "ROWS COLUMNS BITS GROUP_SIZE"
std::array<std::int64_t, 4> parse_sizes(std::string_view line) {
  std::array<std::int64_t, 4> sizes{};
  const char* next = line.data();
  const char* const end = next + line.size();
  for (std::int64_t& size : sizes) {
    const auto [stop, error] = std::from_chars(next, end, size);
    const bool is_last = &size == &sizes.back();
    if (error != std::errc() || (is_last ? stop != end : stop == end || *stop != ' '))
      fail<ValueError>("its metadata is not four numbers");
    next = is_last ? stop : stop + 1;
  }
  return sizes;
}

}  // namespace

void save_weights(const Weights& weights, const std::filesystem::path& path) {
  StateDict tensors = weights.plain;
  Metadata metadata{{std::string(version_key), std::string(version)}};
  for (const auto& [name, matrix] : weights.quantized) {
    if (matrix.scheme().format != Format::Frit)
      fail<ValueError>("save_weights: ", without_controls(name), " has a format of GGUF");
    metadata[text(matrix_prefix, name)] =
        text(matrix.shape()[0], " ", matrix.shape()[1], " ", matrix.scheme().bits, " ", matrix.scheme().group_size);
    for (const auto& [suffix, part] : {std::pair(".codes", matrix.codes()), std::pair(".scales", matrix.scales()),
                                       std::pair(".zero_points", matrix.zero_points())}) {
      if (weights.plain.contains(name) || weights.plain.contains(name + suffix))
        fail<ValueError>("save_weights: a plain tensor takes a name of the matrix ", without_controls(name));
      if (part.defined()) tensors.emplace(name + suffix, part);
    }
  }
  save(tensors, path, {.metadata = metadata});
}

Weights load_weights(const std::filesystem::path& path, const ReadOptions& options) {
  io::Weights stored = io::read_weights(path, options);
  const Metadata& metadata = stored.metadata;
  const auto stated = metadata.find(std::string(version_key));
  if (stated == metadata.end()) return {.plain = std::move(stored.tensors)};
  if (stated->second != version) {
    fail<FileError>(path.string(), ": its quantization has format version ",
                    without_controls(stated->second.substr(0, 20)), ", and this frit reads version ", version,
                    "; use a later frit");
  }
  Weights weights{.plain = std::move(stored.tensors)};
  const auto take = [&](const std::string& name) {
    auto found = weights.plain.extract(name);
    return found ? std::move(found.mapped()) : Tensor();
  };
  for (const auto& [key, line] : metadata) {
    if (!key.starts_with(matrix_prefix)) continue;
    const std::string name = key.substr(matrix_prefix.size());
    try {
      const auto [rows, columns, bits, group_size] = parse_sizes(line);
      weights.quantized.emplace(name, QuantizedMatrix({rows, columns}, {bits, group_size}, take(name + ".codes"),
                                                      take(name + ".scales"), take(name + ".zero_points")));
    } catch (const Error& error) {
      fail<FileError>(path.string(), ": the matrix ", without_controls(name), " is damaged: ", error.what());
    }
  }
  return weights;
}

}  // namespace frit::quant
