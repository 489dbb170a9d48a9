#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

// A file of training data, as JSON Lines or, if its name ends in .csv or .tsv, as a table.
namespace frit::models {

// Gets a JSON object whose keys have been through `field_name`, and the number of the line on which it starts.
using RecordVisitor = std::function<void(const nlohmann::json& record, std::int64_t line)>;

// A table's header is its first row with one of `key_fields`. An error of `visit` gets the line's number.
void read_records(const std::filesystem::path& path, const std::vector<std::string>& key_fields,
                  const RecordVisitor& visit);

// Raises `FileError`.
[[noreturn]] void refuse_line(const std::filesystem::path& path, std::int64_t line, std::string_view reason);

std::string trimmed(std::string_view words);
// In lower case, and without white space around it.
std::string field_name(std::string_view name);
// For a message.
std::string fields_of(const nlohmann::json& record);

}  // namespace frit::models
