#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace frit::onnx::importer {

// Text from a file, as one line of bounded length that cannot steer a terminal.
std::string shown(std::string_view words);
// The same between quotes.
std::string in_quotes(std::string_view words);
std::string path_in_quotes(const std::filesystem::path& path);

}  // namespace frit::onnx::importer
