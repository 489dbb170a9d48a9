#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace frit::models {

// Splits text whose lines end in \n as RFC 4180 does. A quote inside a cell that does not start with one is text.
class CsvReader {
 public:
  CsvReader(std::string_view contents, char delimiter) : rest_(contents), delimiter_(delimiter) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[nodiscard]] std::int64_t lines_read() const { return lines_read_; }
  // Raises `ValueError` for quotes that do not pair up.
  std::vector<std::string> next_row();

 private:
  std::string next_cell();
  std::string_view take_until(std::string_view stops);
  bool take(char wanted);

  std::string_view rest_;
  char delimiter_;
  std::int64_t lines_read_ = 0;
};

}  // namespace frit::models
