// A Matrix Market file is a banner, comments, a line of sizes, and then one entry on each line.
#include <algorithm>

#include <charconv>

#include "core/lower_case.hpp"
#include "io/unpacked_file.hpp"
#include "ops/array/creation.hpp"
#include "ops/recording/axes.hpp"
#include "sparse/assembly.hpp"
#include "sparse/matrix_market.hpp"

namespace frit::sparse {
namespace {

// The start of a word, fit for a message.
std::string shown(std::string_view word) {
  std::string out(word.substr(0, 40));
  std::ranges::replace_if(out, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text("'", out, "'");
}

// Splits a file into lines, which end in LF, CRLF or CR, and those into words.
class Lines {
 public:
  explicit Lines(io::InputFile& file) : file_(file), source_(file) {}

  // Goes on to the next line that is not blank. False at the end.
  bool next() {
    words_.clear();
    while (words_.empty() && take_line()) {
      if (number_ == 1 && line_.starts_with("\xEF\xBB\xBF")) line_.erase(0, 3);
      const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
      for (auto at = line_.cbegin(); (at = std::find_if_not(at, line_.cend(), is_space)) != line_.cend();) {
        const auto begin = std::exchange(at, std::find_if(at, line_.cend(), is_space));
        if (*begin == '%' && has_banner_) break;
        words_.emplace_back(begin, at);
      }
    }
    has_banner_ = true;
    return !words_.empty();
  }

  [[nodiscard]] const std::vector<std::string_view>& words() const { return words_; }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    file_.refuse("line ", number_, ": ", parts...);
  }

 private:
  bool take_line() {
    constexpr std::size_t longest_line = 1 << 20;
    line_.clear();
    ++number_;
    while (true) {
      if (at_ == chunk_.size()) {
        chunk_ = source_.read(1 << 16);
        at_ = 0;
        if (chunk_.empty()) return !line_.empty();
      }
      if (std::exchange(after_return_, false) && chunk_[at_] == '\n') ++at_;
      const char* const begin = reinterpret_cast<const char*>(chunk_.data()) + at_;
      const char* const end =
          std::find_if(begin, begin + (chunk_.size() - at_), [](char c) { return c == '\n' || c == '\r'; });
      line_.append(begin, end);
      if (line_.size() > longest_line) refuse("it is longer than a megabyte");
      at_ += end - begin;
      if (at_ == chunk_.size()) continue;
      after_return_ = chunk_[at_++] == '\r';
      return true;
    }
  }

  io::InputFile& file_;
  io::UnpackedFile source_;
  std::vector<std::uint8_t> chunk_;
  std::size_t at_ = 0;
  std::string line_;
  std::vector<std::string_view> words_;
  std::int64_t number_ = 0;
  bool after_return_ = false;
  bool has_banner_ = false;
};

std::string_view without_plus(std::string_view word) {
  return word.size() > 1 && word[0] == '+' && word[1] != '-' ? word.substr(1) : word;
}

std::int64_t read_integer(const Lines& lines, std::size_t place, std::string_view what, std::int64_t least,
                          std::int64_t most) {
  const std::string_view word = without_plus(lines.words()[place]);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size() || value < least || value > most)
    lines.refuse(what, " must be a whole number from ", least, " to ", most, ", not ", shown(word));
  return value;
}

double read_real(const Lines& lines, std::size_t place) {
  std::string_view word = without_plus(lines.words()[place]);
  double value = 0;
  auto parsed = std::from_chars(word.data(), word.data() + word.size(), value);
  // Fortran writes an exponent with D, and one of three digits without any letter.
  std::string respelled;
  if (const std::string_view rest(parsed.ptr, word.data() + word.size()); !rest.empty()) {
    const bool has_letter = rest[0] == 'D' || rest[0] == 'd';
    const bool is_bare = rest.size() == 4 && (rest[0] == '+' || rest[0] == '-') && word.find('.') != std::string::npos;
    if (has_letter || is_bare) {
      word = respelled = text(word.substr(0, word.size() - rest.size()), "e", rest.substr(has_letter ? 1 : 0));
      parsed = std::from_chars(word.data(), word.data() + word.size(), value);
    }
  }
  if (parsed.ptr != word.data() + word.size()) lines.refuse(shown(lines.words()[place]), " is not a number");
  if (parsed.ec == std::errc()) return value;
  // A short number with a negative exponent can only be too small.
  if (word.size() > 300 || lower_case(word).find("e-") == std::string::npos)
    lines.refuse(shown(word), " does not fit float64");
  return 0;
}

struct Header {
  bool is_array = false;
  std::size_t numbers = 1;  // In each value.
  Symmetry symmetry = Symmetry::General;
  Shape shape;
  std::int64_t lines = 0;
};

Header read_banner(Lines& lines) {
  std::vector<std::string> words;
  if (lines.next()) std::ranges::transform(lines.words(), std::back_inserter(words), lower_case);
  if (words.empty() || (words[0] != "%%matrixmarket" && words[0] != "%matrixmarket"))
    lines.refuse("a Matrix Market file starts with %%MatrixMarket, in ASCII or UTF-8");
  if (words.size() != 5) lines.refuse("the banner needs four more words, such as 'matrix coordinate real general'");
  const auto choose = [&](std::size_t place, std::span<const std::string_view> names) {
    const auto found = std::ranges::find(names, words[place]);
    if (found != names.end()) return found - names.begin();
    std::string list;
    for (const std::string_view name : names) append_item(list, name);
    lines.refuse("the banner has ", shown(words[place]), " in place of one of: ", list);
  };
  using Names = std::vector<std::string_view>;
  choose(1, Names{"matrix"});
  Header header{.is_array = choose(2, Names{"coordinate", "array"}) == 1};
  choose(3, Names{"real", "double", "integer", "unsigned-integer", "complex", "pattern"});
  if (words[3] == "complex") header.numbers = 2;
  if (words[3] == "pattern") header.numbers = 0;
  if (header.is_array && header.numbers == 0) lines.refuse("an array cannot be a pattern");
  header.symmetry = static_cast<Symmetry>(choose(4, symmetry_names));
  return header;
}

Header read_header(Lines& lines) {
  Header header = read_banner(lines);
  if (!lines.next()) lines.refuse("the file ends before its sizes");
  if (lines.words().size() != (header.is_array ? 2 : 3))
    lines.refuse("it needs the numbers of ", header.is_array ? "rows and columns" : "rows, columns and entries");
  const std::int64_t rows = read_integer(lines, 0, "the number of rows", 0, INT32_MAX);
  const std::int64_t columns = read_integer(lines, 1, "the number of columns", 0, INT32_MAX);
  header.shape = {rows, columns};
  if (header.symmetry != Symmetry::General && rows != columns)
    lines.refuse("a ", name_of(header.symmetry), " matrix must be square, not ", header.shape);
  if (!header.is_array) {
    header.lines = read_integer(lines, 2, "the number of entries", 0, INT32_MAX);
  } else if (header.symmetry == Symmetry::General) {
    header.lines = rows * columns;
  } else {
    header.lines = rows * (rows + (header.symmetry == Symmetry::SkewSymmetric ? -1 : 1)) / 2;
  }
  // Each row and column takes memory, so a few lines may not claim any number of them.
  if (std::max(rows, columns) / 16 > (1 << 20) + header.lines)
    lines.refuse("the shape ", header.shape, " is too large for only ", header.lines, " entries");
  if (std::max(rows, columns) + header.lines * (header.symmetry == Symmetry::General ? 1 : 2) >= INT32_MAX)
    lines.refuse("the shape ", header.shape, " with ", header.lines, " entries is too large for 32-bit indices");
  return header;
}

// Memory grows only with the lines that are really there.
struct Entries {
  Entries(Lines& lines, const Header& header) : is_complex(header.numbers == 2) {
    const std::size_t first = header.is_array ? 0 : 2;
    const std::int64_t skipped = header.symmetry == Symmetry::SkewSymmetric ? 1 : 0;
    std::int64_t row = skipped - 1;
    std::int64_t column = 0;
    for (std::int64_t count = 0; count < header.lines; ++count) {
      if (!lines.next()) lines.refuse("the file ends after ", count, " of ", header.lines, " entries");
      if (lines.words().size() != first + header.numbers)
        lines.refuse("an entry needs ", first + header.numbers, " numbers between spaces, not ", lines.words().size());
      if (!header.is_array) {
        row = read_integer(lines, 0, "a row", 1, header.shape[0]) - 1;
        column = read_integer(lines, 1, "a column", 1, header.shape[1]) - 1;
      } else if (++row == header.shape[0]) {
        ++column;
        row = header.symmetry == Symmetry::General ? 0 : column + skipped;
      }
      const double re = header.numbers == 0 ? 1 : read_real(lines, first);
      const double im = is_complex ? read_real(lines, first + 1) : 0;
      const bool is_zero = re == 0 && im == 0;
      if (!header.is_array || !is_zero) add(row, column, re, im);
    }
    if (lines.next()) lines.refuse("there are more entries than the ", header.lines, " that the sizes announce");
  }

  void add(std::int64_t row, std::int64_t column, double re, double im) {
    rows.push_back(static_cast<std::int32_t>(row));
    columns.push_back(static_cast<std::int32_t>(column));
    numbers.push_back(re);
    if (is_complex) numbers.push_back(im);
  }

  // Either triangle will do, but an entry that is given in both would count twice.
  void mirror(const io::InputFile& file, Symmetry symmetry) {
    const std::size_t given = rows.size();
    std::vector<std::pair<std::int32_t, std::int32_t>> upper;
    for (std::size_t k = 0; k < given; ++k) {
      if (rows[k] < columns[k]) upper.emplace_back(rows[k], columns[k]);
    }
    std::ranges::sort(upper);
    for (std::size_t k = 0; k < given; ++k) {
      if (rows[k] == columns[k]) continue;
      if (std::ranges::binary_search(upper, std::pair(columns[k], rows[k])))
        file.refuse("a ", name_of(symmetry), " file has entries at both (", rows[k] + 1, ", ", columns[k] + 1,
                    ") and its mirror image; if it lists the whole matrix, its banner must say general");
      const double re = numbers[is_complex ? 2 * k : k];
      const double im = is_complex ? numbers[2 * k + 1] : 0;
      add(columns[k], rows[k], symmetry == Symmetry::SkewSymmetric ? -re : re,
          symmetry == Symmetry::Symmetric ? im : -im);
    }
  }

  bool is_complex;
  Positions rows, columns;
  std::vector<double> numbers;
};

}  // namespace

Matrix read_matrix_market(const std::filesystem::path& path, const TensorOptions& options) {
  io::InputFile file("read_matrix_market", path);
  Lines lines(file);
  const Header header = read_header(lines);
  const DType dtype = options.dtype.value_or(header.numbers == 2 ? complex64 : float32);
  if (!is_inexact(dtype) || (header.numbers == 2 && !is_complex(dtype)))
    fail<DTypeError>("read_matrix_market: the values of ", io::quoted(path), " cannot be read as ", dtype);
  Entries entries(lines, header);
  if (header.symmetry != Symmetry::General) entries.mirror(file, header.symmetry);
  const Assembly assembly(entries.rows, entries.columns, header.shape);
  const Tensor exact = assembly.arrange(ops::upload(entries.numbers.data(), {std::ssize(entries.rows)},
                                                    entries.is_complex ? complex128 : float64, Device()));
  const Tensor values = exact.to(dtype);
  const DType widest = entries.is_complex ? complex128 : float64;
  if (any(isfinite(exact) & ~isfinite(values)).item<bool>())
    file.refuse("a value is too large for ", dtype, "; ask for ", widest);
  const auto vanishes = [&](Tensor (*part)(const Tensor&)) {
    return any((part(exact) != 0) & (part(values) == 0)).item<bool>();
  };
  if (vanishes(real) || (entries.is_complex && vanishes(imag)))
    file.refuse("a value is too small for ", dtype, ", and would be zero; ask for ", widest);
  return MatrixAccess::make(assembly.pattern(),
                            ops::as_leaf(values.to(options.device.value_or(default_device())), options), Format::Coo);
}

}  // namespace frit::sparse
