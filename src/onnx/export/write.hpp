#pragma once

#include <filesystem>

#include "onnx/export/graph.hpp"

namespace frit::onnx::exporting {

// The larger initializers go to a file beside `path` if the model would have more than `most_bytes`.
void write_model(const Graph& graph, const std::filesystem::path& path, std::int64_t most_bytes);

}  // namespace frit::onnx::exporting
