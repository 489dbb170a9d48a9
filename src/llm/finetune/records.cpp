#include "llm/finetune/records.hpp"

#include <boost/locale/encoding_utf.hpp>

#include "core/utf8.hpp"
#include "llm/finetune/csv.hpp"
#include "llm/folder.hpp"
#include "llm/json_fields.hpp"
#include "llm/tokenizer/unicode.hpp"

namespace frit::models {
namespace {

namespace fs = std::filesystem;
using llm::Json;

// Titles and notes may come before a table's header.
constexpr std::int64_t last_header_line = 20;

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

std::string from_utf16(const fs::path& path, std::string_view bytes, bool is_big_endian) {
  std::u16string units;
  for (std::size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const auto first = static_cast<unsigned char>(bytes[i]), second = static_cast<unsigned char>(bytes[i + 1]);
    units += static_cast<char16_t>(is_big_endian ? first << 8 | second : second << 8 | first);
  }
  try {
    return boost::locale::conv::utf_to_utf<char>(units, boost::locale::conv::stop);
  } catch (const boost::locale::conv::conversion_error&) {
    fail<FileError>(llm::quoted_path(path), " starts as UTF-16, but is not; save it as UTF-8");
  }
}

// UTF-8 whose lines end in \n.
std::string read_lines(const fs::path& path) {
  std::string bytes = llm::read_text_file(path);
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    bytes = from_utf16(path, bytes, bytes[0] == '\xfe');
  std::string contents;
  contents.reserve(bytes.size());
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') contents += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  std::string_view rest = contents;
  for (std::int64_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    if (!is_utf8(line)) refuse_line(path, number, "it is not UTF-8; save the file as UTF-8");
    if (line.find('\0') != std::string_view::npos)
      refuse_line(path, number, "it has a NUL character, which UTF-8 text does not");
  }
  return contents;
}

Json json_record(std::string_view line) {
  Json parsed;
  try {
    parsed = Json::parse(line);
  } catch (const Json::exception& error) {
    std::string_view reason = error.what();
    if (const std::size_t column = reason.find("column"); column != std::string_view::npos)
      reason.remove_prefix(column);
    std::string start(reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 160)));
    fail<ValueError>("it is not a whole JSON object (", without_controls(llm::take_characters(start)),
                     "); each line must hold one, unless the file's name ends in .csv or .tsv");
  }
  if (!parsed.is_object()) fail<ValueError>("it is a JSON ", parsed.type_name(), ", and each line must be one object");
  Json record = Json::object();
  for (const auto& [key, value] : parsed.items()) {
    if (!record.emplace(field_name(key), std::move(value)).second)
      fail<ValueError>("it has ", llm::shown(key), " twice");
  }
  return record;
}

void read_json_lines(std::string_view rest, std::int64_t& line, const RecordVisitor& visit) {
  for (; !rest.empty(); ++line) {
    if (const std::string one = trimmed(take_line(rest)); !one.empty()) visit(json_record(one), line);
  }
}

std::vector<std::string> names_in(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = field_name(cell);
  return cells;
}

// Leaves `rest` at the header, and returns its delimiter.
char find_header(std::string_view& rest, std::int64_t& line, const std::vector<std::string>& key_fields) {
  for (std::string_view later = rest; line <= last_header_line && !later.empty(); rest = later, ++line) {
    const std::string_view candidate = take_line(later);
    for (const char delimiter : {',', ';', '\t', '|'}) {
      try {
        const std::vector<std::string> names = names_in(CsvReader(candidate, delimiter).next_row());
        if (std::ranges::find_first_of(names, key_fields) != names.end()) return delimiter;
      } catch (const ValueError&) {
        continue;  // Its quotes belong with another delimiter.
      }
    }
  }
  line = 1;
  std::string wanted;
  for (const std::string& name : key_fields) append_item(wanted, llm::shown(name), " or ");
  fail<ValueError>("the table needs a header that names a column ", wanted);
}

void read_table(std::string_view rest, std::int64_t& line, const std::vector<std::string>& key_fields,
                const RecordVisitor& visit) {
  const char delimiter = find_header(rest, line, key_fields);
  const std::int64_t header_line = line;
  CsvReader reader(rest, delimiter);
  const std::vector<std::string> header = names_in(reader.next_row());
  for (const std::string& name : header) {
    if (!name.empty() && std::ranges::count(header, name) > 1) fail<ValueError>("two columns are ", llm::shown(name));
  }
  const auto is_blank = [](const std::string& cell) { return trimmed(cell).empty(); };
  while (!reader.at_end()) {
    line = header_line + reader.lines_read();
    std::vector<std::string> cells = reader.next_row();
    const auto is_named = [](const std::string& cell, const std::string& name) { return field_name(cell) == name; };
    // Files that have been joined repeat the header.
    if (std::ranges::all_of(cells, is_blank) || std::ranges::equal(cells, header, is_named)) continue;
    Json record = Json::object();
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (i < header.size() && !header[i].empty()) {
        record[header[i]] = std::move(cells[i]);
      } else if (i > 0 && !is_blank(cells[i])) {  // pandas gives its index, which comes first, no name.
        fail<ValueError>("cell ", i + 1, " has no column in the header; put a text with ", llm::shown({&delimiter, 1}),
                         " in double quotes");
      }
    }
    visit(record, line);
  }
}

}  // namespace

void read_records(const fs::path& path, const std::vector<std::string>& key_fields, const RecordVisitor& visit) {
  const std::string contents = read_lines(path);
  if (trimmed(contents).empty()) fail<FileError>(llm::quoted_path(path), " is empty");
  const std::string extension = utf8_name(path.extension());
  const bool is_table = is_utf8(extension) && (field_name(extension) == ".csv" || field_name(extension) == ".tsv");
  std::int64_t line = 1;
  try {
    is_table ? read_table(contents, line, key_fields, visit) : read_json_lines(contents, line, visit);
  } catch (const Error& error) {
    refuse_line(path, line, error.what());
  }
}

void refuse_line(const fs::path& path, std::int64_t line, std::string_view reason) {
  fail<FileError>(llm::quoted_path(path), ", line ", line, ": ", reason);
}

std::string trimmed(std::string_view words) {
  words.remove_prefix(llm::skip_spaces(words, 0, llm::Spaces::Python));
  return std::string(words.substr(0, llm::skip_spaces_back(words, words.size(), llm::Spaces::Python)));
}

std::string field_name(std::string_view name) { return llm::lowercase(trimmed(name)); }

std::string fields_of(const Json& record) {
  std::string names;
  for (const auto& [key, value] : record.items()) {
    if (names.size() < 200) append_item(names, llm::shown(key));
  }
  return names.empty() ? "no fields" : names;
}

}  // namespace frit::models
