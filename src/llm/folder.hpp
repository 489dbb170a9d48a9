#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "frit/hub.hpp"
#include "frit/llm/tokenizer.hpp"

// The small files of a model's folder. Failures raise `FileError`.
namespace frit::llm {

inline constexpr std::array small_files{"config.json",           "generation_config.json",  "tokenizer.json",
                                        "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                                        "chat_template.jinja"};

// The path in quotes, fit for a message.
std::string quoted_path(const std::filesystem::path& path);

// For `is_file` and `read_json_object`, a GGUF file is a folder with the first four of `small_files`.
bool is_file(const std::filesystem::path& path);
std::string read_text_file(const std::filesystem::path& path);
nlohmann::json read_json_object(const std::filesystem::path& path);

// False if the repository has no such file.
using FetchIfPresent = std::function<bool(const std::string& name)>;
// Runs when a download has only config.json. It refuses a model that cannot run, and fetches any other small files.
using Preparation = std::function<void(const std::filesystem::path& folder, const FetchIfPresent& fetch)>;

// The public `resolve`, for any kind of model.
std::filesystem::path resolve(const std::string& name, const hub::DownloadOptions& options, const Preparation& prepare);

// From generation_config.json, or else from config.json.
Tokens read_end_tokens(const std::filesystem::path& folder);

}  // namespace frit::llm
