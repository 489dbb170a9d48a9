#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ostream>

#include "frit/ops.hpp"
#include "ops/recording/record.hpp"

namespace frit {
namespace {

constexpr std::int64_t most_elements = 1000;
constexpr std::int64_t edge = 3;
constexpr std::size_t line_width = 100;
constexpr std::string_view opening = "tensor(";

// All numbers of a tensor share one notation, so that they line up.
std::vector<std::string> spell_reals(const std::vector<double>& values) {
  bool whole = true;
  bool scientific = false;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    whole = whole && value == std::trunc(value);
    scientific = scientific || std::abs(value) >= 1e8 || std::abs(value) < 1e-4;
  }
  std::vector<std::string> words;
  for (const double value : values) {
    std::array<char, 32> digits{};
    const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
    const int precision = whole && !scientific ? 0 : 4;
    char* end = std::to_chars(digits.data(), digits.data() + digits.size(), std::isnan(value) ? std::abs(value) : value,
                              format, precision)
                    .ptr;
    words.push_back(std::string(digits.data(), end) + (precision == 0 && std::isfinite(value) ? "." : ""));
  }
  return words;
}

std::vector<std::string> spell(const Tensor& tensor) {
  if (is_floating(tensor.dtype())) return spell_reals(tensor.to_vector<double>());
  std::vector<std::string> words;
  if (is_complex(tensor.dtype())) {
    const std::vector<std::string> parts = spell(stack({flatten(real(tensor)), flatten(imag(tensor))}, -1));
    for (std::size_t i = 0; i < parts.size(); i += 2)
      words.push_back(text(parts[i], parts[i + 1][0] == '-' ? "" : "+", parts[i + 1], "j"));
    return words;
  }
  if (tensor.dtype() == uint64) {
    for (const std::uint64_t value : tensor.to_vector<std::uint64_t>()) words.push_back(std::to_string(value));
    return words;
  }
  for (const std::int64_t value : tensor.to_vector<std::int64_t>()) {
    const char* truth = value != 0 ? "True" : "False";
    words.push_back(tensor.dtype() == bool_ ? truth : std::to_string(value));
  }
  return words;
}

class Printer {
 public:
  explicit Printer(Tensor tensor) : full_shape_(tensor.shape()) {
    Indices before;
    for (std::int64_t axis = 0; axis < std::ssize(full_shape_) && numel(full_shape_) > most_elements; ++axis) {
      Indices head = before;
      Indices tail = before;
      head.emplace_back(Slice{0, edge});
      tail.emplace_back(Slice{-edge});
      if (full_shape_[axis] > 2 * edge) tensor = concat({tensor[head], tensor[tail]}, axis);
      before.emplace_back(Slice{});
    }
    shape_ = tensor.shape();
    words_ = spell(tensor);
    for (const std::string& word : words_) width_ = std::max(width_, word.size());
  }

  void print(std::string& out, std::size_t axis) {
    if (axis == shape_.size()) {
      out += std::string(width_ - words_[next_].size(), ' ') + words_[next_];
      ++next_;
      return;
    }
    out += '[';
    for (std::int64_t i = 0; i < shape_[axis]; ++i) {
      if (i > 0) separate(out, axis);
      if (i == edge && shape_[axis] < full_shape_[axis]) {
        out += "...";
        separate(out, axis);
      }
      print(out, axis + 1);
    }
    out += ']';
  }

 private:
  void separate(std::string& out, std::size_t axis) const {
    const std::size_t breaks = shape_.size() - 1 - axis;
    const bool fits = breaks == 0 && out.size() - (out.rfind('\n') + 1) + width_ + 4 <= line_width;
    out += fits ? ", "
                : text(",", std::string(std::max<std::size_t>(breaks, 1), '\n'),
                       std::string(opening.size() + axis + 1, ' '));
  }

  Shape full_shape_;
  Shape shape_;
  std::vector<std::string> words_;
  std::size_t width_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "tensor(undefined)";
  std::string out(opening);
  if (tensor.numel() == 0) {
    out += "[]";
  } else {
    Printer(tensor.detach()).print(out, 0);
  }
  if (tensor.numel() == 0 || tensor.numel() > most_elements) out += text(", shape=", tensor.shape());
  if (tensor.dtype() != float32 && ((tensor.dtype() != int64 && tensor.dtype() != bool_) || tensor.numel() == 0))
    out += text(", dtype=", tensor.dtype());
  if (!tensor.device().is_cpu()) out += text(", device=", tensor.device());
  return out + (tensor.requires_grad() ? ", requires_grad=True)" : ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace frit
