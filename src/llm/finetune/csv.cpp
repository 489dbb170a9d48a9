#include "llm/finetune/csv.hpp"

#include <algorithm>

#include "frit/error.hpp"

namespace frit::models {

std::vector<std::string> CsvReader::next_row() {
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);  // Where files have been joined.
  std::vector<std::string> cells{next_cell()};
  while (take(delimiter_)) cells.push_back(next_cell());
  if (!take('\n') && !at_end())
    throw ValueError("text follows a cell's closing quote; quote the whole cell, and write each quote in it twice");
  ++lines_read_;
  return cells;
}

std::string CsvReader::next_cell() {
  const std::size_t start = rest_.find_first_not_of(' ');
  if (start == std::string_view::npos || rest_[start] != '"')
    return std::string(take_until(std::string{delimiter_, '\n'}));
  rest_.remove_prefix(start + 1);
  std::string cell;
  while (true) {
    cell += take_until("\"");
    if (!take('"')) throw ValueError("a cell's opening quote is never closed");
    if (!take('"')) break;
    cell += '"';
  }
  lines_read_ += std::ranges::count(cell, '\n');
  rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
  return cell;
}

std::string_view CsvReader::take_until(std::string_view stops) {
  const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
  rest_.remove_prefix(taken.size());
  return taken;
}

bool CsvReader::take(char wanted) {
  const bool is_next = rest_.starts_with(wanted);
  if (is_next) rest_.remove_prefix(1);
  return is_next;
}

}  // namespace frit::models
