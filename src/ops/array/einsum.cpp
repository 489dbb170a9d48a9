#include <algorithm>
#include <bitset>
#include <cctype>
#include <limits>

#include "ops/recording/axes.hpp"

namespace frit {
namespace {

using namespace ops;

// A label is a letter. The axes of an ellipsis have the labels below `max_rank`, counted from their end.
constexpr std::size_t label_count = 128;
using Labels = std::bitset<label_count>;

Labels set_of(std::string_view labels) {
  Labels set;
  for (const char label : labels) set[label] = true;
  return set;
}

std::string only(std::string labels, const Labels& kept) {
  std::erase_if(labels, [&](char label) { return !kept[label]; });
  return labels;
}

struct Term {
  Tensor tensor;
  std::string labels;

  [[nodiscard]] Tensor ordered(std::string_view order) const {
    Shape axes;
    for (const char label : order) axes.push_back(static_cast<std::int64_t>(labels.find(label)));
    return permute_dims(tensor, axes);
  }

  void sum_all_but(const Labels& kept) {
    std::vector<std::int64_t> axes;
    for (std::int64_t axis = 0; axis < std::ssize(labels); ++axis) {
      if (!kept[labels[axis]]) axes.push_back(axis);
    }
    if (!axes.empty()) tensor = sum(tensor, axes, {.dtype = tensor.dtype()});
    labels = only(labels, kept);
  }
};

class Einsum {
 public:
  Einsum(std::string_view equation, const Tensors& operands) : equation_(equation) {
    std::string rest(equation);
    std::erase(rest, ' ');
    const std::size_t arrow = rest.find("->");
    const std::string inputs = rest.substr(0, arrow) + ",";
    if (std::ranges::count(inputs, ',') != std::ssize(operands))
      refuse("has ", std::ranges::count(inputs, ','), " terms, but there are ", operands.size(), " operands");
    DType dtype = bool_;
    for (const Tensor& operand : operands) dtype = result_type(dtype, node_of(operand, "einsum")->dtype);
    sizes_.fill(1);
    std::string all;
    for (std::size_t start = 0; const Tensor& operand : operands) {
      const std::size_t end = inputs.find(',', start);
      terms_.push_back({operand.to(dtype), read_input(inputs.substr(start, end - start), operand.shape())});
      all += terms_.back().labels;
      start = end + 1;
    }
    read_output(arrow == std::string::npos ? implicit_output(all) : rest.substr(arrow + 2), set_of(all));
    for (Term& term : terms_) simplify(term);
  }

  Tensor evaluate() {
    constexpr std::size_t most_searched = 10;
    for (std::size_t i = 0; i < terms_.size(); ++i) terms_[i].sum_all_but(needed_without(i, i));
    while (terms_.size() > most_searched) contract_cheapest_pair();
    return contract_optimally().ordered(output_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail<ShapeError>("einsum: '", equation_, "' ", parts...);
  }

  // Replaces the ellipsis by the labels of `axes` axes.
  [[nodiscard]] std::string expanded(std::string term, std::int64_t axes) const {
    const std::size_t dots = term.find("...");
    if (dots != std::string::npos) term.erase(dots, 3);
    if (!std::ranges::all_of(term, [](unsigned char c) { return c < label_count && std::isalpha(c) != 0; }))
      refuse("may hold only letters, commas, '->', and one '...' in each term");
    for (char label = 0; dots != std::string::npos && label < axes; ++label) term.insert(dots, 1, label);
    return term;
  }

  std::string read_input(const std::string& term, const Shape& shape) {
    const std::int64_t unnamed = std::ssize(shape) - std::ssize(expanded(term, 0));
    std::string labels = expanded(term, unnamed);
    if (labels.size() != shape.size()) refuse("has the term '", term, "' for a tensor of shape ", shape);
    ellipsis_axes_ = std::max(ellipsis_axes_, unnamed);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::int64_t& size = sizes_[labels[axis]];
      const bool fits =
          (size == 1 || shape[axis] == 1 || size == shape[axis]) && shape[labels.find(labels[axis])] == shape[axis];
      if (!fits)
        refuse("gives ", labels[axis] < max_rank ? "..." : labels.substr(axis, 1), " the sizes ", size, " and ",
               shape[axis]);
      if (shape[axis] != 1) size = shape[axis];
    }
    return labels;
  }

  static std::string implicit_output(const std::string& all) {
    std::string output = "...";
    for (char label = 'A'; label <= 'z'; ++label) {
      if (std::ranges::count(all, label) == 1) output += label;
    }
    return output;
  }

  void read_output(const std::string& term, const Labels& known) {
    output_ = expanded(term, ellipsis_axes_);
    if (set_of(output_).count() != output_.size() || (set_of(output_) & ~known).any())
      refuse("has a result label that is repeated, or that no operand has");
  }

  // Takes the diagonals of repeated labels, and drops the axes that only broadcast.
  void simplify(Term& term) const {
    for (std::size_t axis = 0; axis < term.labels.size();) {
      const char label = term.labels[axis];
      const std::size_t twin = term.labels.find(label, axis + 1);
      const auto first = static_cast<std::int64_t>(axis);
      if (twin != std::string::npos) {
        term.tensor = diagonal(term.tensor, 0, first, static_cast<std::int64_t>(twin));
        term.labels.erase(twin, 1).erase(axis, 1).push_back(label);
      } else if (term.tensor.size(first) != sizes_[label]) {
        term.tensor = squeeze(term.tensor, first);
        term.labels.erase(axis, 1);
      } else {
        ++axis;
      }
    }
  }

  [[nodiscard]] Labels needed_without(std::size_t first, std::size_t second) const {
    Labels needed = set_of(output_);
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second) needed |= set_of(terms_[i].labels);
    }
    return needed;
  }

  [[nodiscard]] double volume(const Labels& labels) const {
    double product = 1;
    for (std::size_t label = 0; label < label_count; ++label)
      product *= labels[label] ? static_cast<double>(sizes_[label]) : 1;
    return product;
  }

  [[nodiscard]] Shape shape_of(std::string_view labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_[label]);
    return shape;
  }

  // One batched product. Every label of either term is shared or `needed`.
  [[nodiscard]] Term contract(const Term& a, const Term& b, const Labels& needed) const {
    const Labels shared = set_of(a.labels) & set_of(b.labels);
    const std::string batch = only(a.labels, shared & needed);
    const std::string inner = only(a.labels, shared & ~needed);
    const std::string rows = only(a.labels, ~shared);
    const std::string columns = only(b.labels, ~shared);
    const auto matrices = [&](const Term& term, const std::string& first, const std::string& second) {
      Shape shape = shape_of(batch);
      for (const std::string& joined : {first, second}) shape.push_back(numel(shape_of(joined)));
      return reshape(term.ordered(batch + first + second), shape);
    };
    const Tensor left = matrices(a, rows, inner);
    const Tensor right = matrices(b, inner, columns);
    const bool is_logical = left.dtype() == bool_;
    Tensor product;
    if (inner.empty()) {
      product = left * right;
    } else {
      product = is_logical ? semiring_matmul(left, right, Semiring::OrAnd) : matmul(left, right);
    }
    return {reshape(product, shape_of(batch + rows + columns)), batch + rows + columns};
  }

  // The pair that frees the most memory, among those with a common label if there are any.
  void contract_cheapest_pair() {
    std::tuple best(true, std::numeric_limits<double>::infinity(), std::size_t{0}, std::size_t{1});
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      for (std::size_t j = i + 1; j < terms_.size(); ++j) {
        const Labels a = set_of(terms_[i].labels);
        const Labels b = set_of(terms_[j].labels);
        best = std::min(best, {(a & b).none(), volume((a | b) & needed_without(i, j)) - volume(a) - volume(b), i, j});
      }
    }
    const auto [unrelated, growth, i, j] = best;
    terms_[i] = contract(terms_[i], terms_[j], needed_without(i, j));
    terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(j));
  }

  // Finds the order with the fewest multiplications, by the best way to split each subset of the terms.
  [[nodiscard]] Term contract_optimally() const {
    const std::size_t all = (std::size_t{1} << terms_.size()) - 1;
    std::vector<Labels> labels(all + 1);
    for (std::size_t set = 1; set <= all; ++set)
      labels[set] = labels[set & (set - 1)] | set_of(terms_[std::countr_zero(set)].labels);
    const auto kept = [&, output = set_of(output_)](std::size_t set) {
      return labels[set] & (output | labels[all ^ set]);
    };
    std::vector<double> cost(all + 1, 0);
    std::vector<std::size_t> split(all + 1, 0);
    for (std::size_t set = 1; set <= all; ++set) {
      for (std::size_t part = set & (set - 1); part > (set ^ part); part = (part - 1) & set) {
        const double work = cost[part] + cost[set ^ part] + volume(kept(part) | kept(set ^ part));
        if (split[set] != 0 && work >= cost[set]) continue;
        cost[set] = work;
        split[set] = part;
      }
    }
    const auto build = [&](const auto& self, std::size_t set) -> Term {
      if (split[set] == 0) return terms_[std::countr_zero(set)];
      const Term first = self(self, set ^ split[set]);
      return contract(first, self(self, split[set]), kept(set));
    };
    return build(build, all);
  }

  std::string_view equation_;
  std::vector<Term> terms_;
  std::string output_;
  std::array<std::int64_t, label_count> sizes_{};
  std::int64_t ellipsis_axes_ = 0;
};

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands) { return Einsum(equation, operands).evaluate(); }

}  // namespace frit
