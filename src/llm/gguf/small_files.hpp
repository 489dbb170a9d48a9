#pragma once

#include <nlohmann/json_fwd.hpp>

#include "llm/gguf/file.hpp"

// What a GGUF file says, in the terms of the small files of a model's folder.
namespace frit::llm::gguf {

// All parts of a file that has been split, from the first. A whole file is its only part.
std::vector<File> open_parts(const std::filesystem::path& path);

nlohmann::json model_config(std::span<File> parts);
nlohmann::json generation_config(File& file);
nlohmann::json tokenizer_config(File& file);
nlohmann::json tokenizer(File& file);

}  // namespace frit::llm::gguf
