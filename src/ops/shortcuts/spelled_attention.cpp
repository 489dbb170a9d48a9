#include "ops/shortcuts/spelled_attention.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/dtype.hpp"
#include "ops/array/matmul.hpp"
#include "ops/nn/softmax.hpp"
#include "ops/recording/operation_with.hpp"
#include "tracing/attributes.hpp"

namespace frit::ops {
namespace {

using kernel::Attention;
using kernel::Formula;
using kernel::Prim;
using Kind = ScoreChange::Kind;
using Product = SpelledAttention::Product;

constexpr double least_scale_of_masks = 1.0 / 64;  // Hidden scores stay hidden.

bool is_plain_matmul(const TraceReader& reader, int entry) {
  const std::optional<MatmulForm> form = matmul_form(reader.node(entry));
  return form && !form->transposes_right && reader.inputs(entry).size() == 2;
}

// A term of a formula that applies nothing.
struct Leaf {
  bool is_scores = false;
  std::optional<double> number = {};
  std::optional<Region> tensor = {};
};

class Matcher {
 public:
  Matcher(TraceReader& reader, int scores) : reader_(reader), scores_(scores), shape_(reader.node(scores).shape) {
    found_.dtype = dtype_;
  }

  std::optional<SpelledAttention> run() {
    const bool matches = follow_scores() && choose_axes() && follow_weights() && find_operands() && read_changes() &&
                         (softmax_gradient_ < 0 || gradient_has_same_changes());
    return matches ? std::optional(std::move(found_)) : std::nullopt;
  }

 private:
  // A matmul of the weights or the scores' gradient with another factor.
  struct Use {
    Product product;
    Region factor;
    bool sums_over_keys;
  };

  [[nodiscard]] bool is_matmul(int entry) const {
    return is_plain_matmul(reader_, entry) && reader_.node(entry).dtype == dtype_;
  }

  // Whether a region shows all of `entry`, which is as large as the scores, in order.
  bool shows(const Region& region, int entry) {
    if (numel(region.layout.shape) != numel(shape_) || region.layout.shape.back() != shape_.back()) return false;
    const auto [source, layout] = reader_.origin(region, dtype_);
    return source == entry && is_dense(layout.shape, layout.strides);
  }

  Region input(int entry, std::size_t number) {
    return reader_.region(reader_.inputs(entry)[number], reader_.node(entry).shape);
  }

  Region factor(int matmul, std::size_t side) {
    const int entry = reader_.inputs(matmul)[side];
    const Shape& own = reader_.node(entry).shape;
    Shape shape = reader_.node(matmul).shape;
    std::copy(own.end() - 2, own.end(), shape.end() - 2);
    return reader_.region(entry, shape);
  }

  [[nodiscard]] bool is_over_keys(int entry) const {
    const std::size_t rank = reader_.node(reader_.inputs(entry)[0]).shape.size();
    const AxisMask axes = decoded_attributes<tracing::OverAxes>(reader_.node(entry).attributes.begin()).axes;
    return rank > 0 && axes == axis_bit(rank - 1);
  }

  Leaf leaf(int entry, const Formula::Term& term, int scores) {
    if (term.kind == Formula::Term::Kind::Literal) return {.number = term.literal};
    if (term.kind != Formula::Term::Kind::Input) return {};
    const auto [region, number] = reader_.operand(entry, term.args[0]);
    if (region.entry < 0) return {.number = number};
    if (shows(region, scores)) return {.is_scores = true};
    const int source = reader_.origin(region, dtype_).entry;
    if (!reader_.is(source, TracedAs::Full) || !is_floating(reader_.node(source).dtype)) return {.tensor = region};
    return {.number = reader_.scalar(source, 0)};
  }

  // What `entry` does to `scores`.
  std::optional<ScoreChange> change(int entry, int scores) {
    const Formula* const formula = reader_.formula(entry);
    const DType dtype = reader_.node(entry).dtype;
    if (formula == nullptr || !is_floating(dtype) || is_float8(dtype)) return std::nullopt;
    const std::vector<Formula::Term>& terms = formula->terms();
    const Formula::Term& root = terms.back();
    if (root.kind != Formula::Term::Kind::Apply) return std::nullopt;
    const auto argument = [&](int term) { return term < 0 ? Leaf() : leaf(entry, terms[term], scores); };
    const auto applies = [&](int term, Prim prim) {
      return terms[term].kind == Formula::Term::Kind::Apply && terms[term].prim == prim;
    };
    Leaf a = argument(root.args[0]);
    Leaf b = argument(root.args[1]);
    if (root.prim == Prim::Where) {
      const Leaf c = argument(root.args[2]);
      const std::optional<double> filling = b.is_scores ? c.number : b.number;
      if (!a.tensor || !filling || !(b.is_scores || c.is_scores)) return std::nullopt;
      return ScoreChange{b.is_scores ? Kind::KeepWhere : Kind::FillWhere, *filling, *a.tensor, dtype};
    }
    if (b.is_scores && (root.prim == Prim::Add || root.prim == Prim::Multiply)) std::swap(a, b);
    if (!a.is_scores) return std::nullopt;
    if (root.prim == Prim::Tanh) return ScoreChange{Kind::Tanh, 0, {entry}};
    if ((root.prim == Prim::Add || root.prim == Prim::Subtract) && b.tensor)
      return ScoreChange{Kind::Add, root.prim == Prim::Add ? 1.0 : -1.0, *b.tensor, dtype};
    const double number = b.number.value_or(0);
    if ((root.prim == Prim::Multiply || root.prim == Prim::Divide) && number > 0 && std::isnormal(number))
      return ScoreChange{Kind::Scale, root.prim == Prim::Multiply ? number : 1 / number, {}, dtype};
    // g * (1 - y * y)
    if (root.prim != Prim::Multiply || !applies(root.args[1], Prim::Subtract)) return std::nullopt;
    const auto [one, square, unused] = terms[root.args[1]].args;
    if (argument(one).number != 1 || !applies(square, Prim::Multiply) || terms[square].args[0] != terms[square].args[1])
      return std::nullopt;
    const std::optional<Region> result = argument(terms[square].args[0]).tensor;
    return result ? std::optional(ScoreChange{Kind::TanhGradient, 0, *result}) : std::nullopt;
  }

  // Whether the two subtract each row's maximum from `scores`, which changes no weight.
  bool subtracts_maximum(int maximum, int difference, int scores) {
    if (!reader_.is(maximum, TracedAs::Max) || reader_.readers(maximum, dtype_) != std::vector{difference} ||
        !is_over_keys(maximum))
      return false;
    const int rows = reader_.inputs(maximum)[0];
    const Shape& shape = reader_.node(rows).shape;
    const Shape column = reduced_shape(shape, axis_bit(shape.size() - 1));
    const std::optional<ScoreChange> found = change(difference, scores);
    return found && found->kind == Kind::Add && found->number < 0 && shows(reader_.region(rows, shape), scores) &&
           reader_.origin(found->other, dtype_) ==
               Region{maximum, {shape, broadcast_strides(column, dense_strides(column), shape)}};
  }

  // Follows `entry` through changes, and returns the readers of the last.
  std::vector<int> follow(int& entry, std::vector<ScoreChange>& changes) {
    for (;;) {
      std::vector<int> readers = reader_.readers(entry, dtype_);
      if (readers.size() == 2 && !changes.empty() && changes.back().kind == Kind::Tanh) {
        tanh_gradient_ = std::ranges::max(readers);
        std::erase(readers, tanh_gradient_);
      }
      const std::optional<ScoreChange> next = readers.size() == 1 ? change(readers[0], entry) : std::nullopt;
      if (!next) return readers;
      changes.push_back(*next);
      entry = readers[0];
      if (next->kind == Kind::TanhGradient && entry == tanh_gradient_) tanh_gradient_ = -1;
    }
  }

  bool follow_scores() {
    int last = scores_;
    std::vector<int> readers = follow(last, changes_);
    std::ranges::sort(readers);
    // Masks may follow, but a cap would see the difference.
    if (readers.size() == 2 && subtracts_maximum(readers[0], readers[1], last)) {
      const auto earlier = std::ssize(changes_);
      readers = follow(last = readers[1], changes_);
      if (std::ranges::count(changes_ | std::views::drop(earlier), Kind::Tanh, &ScoreChange::kind) > 0) return false;
    }
    if (readers.size() != 1) return false;
    weights_ = readers[0];
    return reader_.is(weights_, TracedAs::Softmax) && is_over_keys(weights_) && shows(input(weights_, 0), last);
  }

  // The most detailed shape tells the batch from the heads. Heads that share keys may be rows of one matrix.
  bool choose_axes() {
    Shape seen = reader_.node(weights_).shape;
    for (const ScoreChange& each : changes_) {
      if (each.other.layout.shape.size() > seen.size()) seen = each.other.layout.shape;
    }
    if (seen.size() < 2) return false;
    Attention& op = found_.op;
    const std::int64_t rows = shape_.end()[-2];
    op.batch = seen.size() > 2 ? seen[0] : 1;
    op.queries = seen.end()[-2];
    op.keys = seen.back();
    op.heads = numel(seen) / (op.batch * op.queries * op.keys);
    if (rows % op.queries != 0 || op.heads % (rows / op.queries) != 0) return false;
    op.key_heads = op.heads / (rows / op.queries);
    return true;
  }

  std::optional<Use> use(int matmul, int scores) {
    if (!is_matmul(matmul)) return std::nullopt;
    for (const std::size_t side : {0, 1}) {
      for (const bool is_plain : {true, false}) {
        const Region region = is_plain ? factor(matmul, side) : factor(matmul, side).transposed();
        if (region.layout.shape.end()[-2] != shape_.end()[-2] || !shows(region, scores)) continue;
        const Region other = factor(matmul, 1 - side);
        return Use{{matmul, side == 1}, side == 1 ? other.transposed() : other, (side == 0) == is_plain};
      }
    }
    return std::nullopt;
  }

  // Sorts matmuls by the axis that they sum over. Each axis may have one.
  bool find_uses(const std::vector<int>& readers, int scores, std::optional<Use>& over_keys,
                 std::optional<Use>& over_queries) {
    for (const int reader : readers) {
      const std::optional<Use> found = use(reader, scores);
      if (!found || std::exchange(found->sums_over_keys ? over_keys : over_queries, found)) return false;
    }
    return !readers.empty();
  }

  bool follow_weights() {
    std::vector<int> readers = reader_.readers(weights_, dtype_);
    const auto gradient =
        std::ranges::find_if(readers, [&](int entry) { return is_softmax_gradient(reader_.node(entry)); });
    if (gradient != readers.end()) {
      softmax_gradient_ = *gradient;
      readers.erase(gradient);
    }
    std::optional<Use> output;
    if (!readers.empty() && !find_uses(readers, weights_, output, uses_[Attention::Value])) return false;
    if ((softmax_gradient_ >= 0 ? !follow_gradient() : !output) || tanh_gradient_ >= 0) return false;
    // A checkpoint's second run may have no use for the output.
    if (output) found_.output = output->product;
    values_ = output ? output->factor : factor(weights_gradient_, 1).transposed();
    return std::ranges::all_of(uses_, [&](const auto& each) { return !each || each->product.entry > values_.entry; });
  }

  bool follow_gradient() {
    int last = softmax_gradient_;
    const Region incoming = input(last, 1);
    weights_gradient_ = reader_.origin(incoming, dtype_).entry;
    if (!is_over_keys(last) || !shows(input(last, 0), weights_) || !is_matmul(weights_gradient_) ||
        !shows(incoming, weights_gradient_) || reader_.readers(weights_gradient_, dtype_).size() != 1 ||
        !std::equal(shape_.end() - 2, shape_.end(), reader_.node(weights_gradient_).shape.end() - 2))
      return false;
    const std::vector<int> readers = follow(last, gradient_changes_);
    return find_uses(readers, last, uses_[Attention::Query], uses_[Attention::Key]);
  }

  std::optional<Region> for_queries(const Region& region) {
    const Attention& op = found_.op;
    return reader_.origin(region, {op.batch, op.heads, op.queries, region.layout.shape.back()}, dtype_);
  }

  bool find_operands() {
    const std::optional<Region> query = for_queries(factor(scores_, 0));
    const auto& [for_query, for_key, for_value] = uses_;
    if (!query || (for_key && for_queries(for_key->factor) != query)) return false;
    found_.query = *query;
    found_.op.size = query->layout.shape.back();
    found_.op.value_size = values_.layout.shape.back();
    std::vector<Region> incoming;
    if (softmax_gradient_ >= 0) incoming.push_back(factor(weights_gradient_, 0));
    if (for_value) incoming.push_back(for_value->factor);
    for (const Region& each : incoming) {
      const std::optional<Region> gradient = for_queries(each);
      if (!gradient || gradient->layout.shape.back() != found_.op.value_size) return false;
      if (found_.output_gradient.entry >= 0 && *gradient != found_.output_gradient) return false;
      found_.output_gradient = *gradient;
    }
    if (found_.op.size == 0 || found_.op.value_size == 0) return false;
    for (std::int64_t repeats = found_.op.key_heads; repeats > 0; --repeats) {
      if (find_keys_and_values(repeats)) return true;
    }
    return false;
  }

  bool find_keys_and_values(std::int64_t repeats) {
    Attention& op = found_.op;
    const auto original = [&](const Region& region) {
      return without_repeats(reader_, region, {op.batch, op.key_heads, op.keys, region.layout.shape.back()}, repeats,
                             dtype_);
    };
    const std::optional<Region> key = original(factor(scores_, 1).transposed());
    const std::optional<Region> value = original(values_);
    const std::optional<Use>& for_query = uses_[Attention::Query];
    if (!key || !value || (for_query && original(for_query->factor) != key) ||
        (softmax_gradient_ >= 0 && original(factor(weights_gradient_, 1).transposed()) != value))
      return false;
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      const std::optional<Use>& each = uses_[i];
      Product& product = found_.gradients[i] = each ? each->product : Product();
      if (!each || i == Attention::Query || repeats == 1) continue;
      product.sum = SumOfRepeats::of(reader_, product.entry, repeats, op.keys * each->factor.layout.shape.back());
      if (!product.sum) return false;
    }
    found_.key = *key;
    found_.value = *value;
    op.key_heads /= repeats;
    return true;
  }

  // Gives a mask four axes.
  bool fit(ScoreChange& mask) {
    const Attention& op = found_.op;
    const std::optional<Region> region = reader_.origin(mask.other, {op.batch, op.heads, op.queries, op.keys}, bool_);
    if (region) mask.other = *region;
    return region && (mask.kind == Kind::Add || reader_.node(region->entry).dtype == bool_);
  }

  bool read_changes() {
    Attention& op = found_.op;
    bool adds = false;
    bool fills = false;
    double scale_of_masks = 1;
    for (ScoreChange& each : changes_) {
      if (each.kind == Kind::Scale) {
        op.scale *= each.number;
        op.softcap *= each.number;
        if (found_.masking.empty()) continue;
        scale_of_masks *= std::min(each.number, 1.0);
      } else if (each.kind == Kind::Tanh && op.softcap == 0 && found_.masking.empty()) {
        op.softcap = 1;
        tanh_ = each.other.entry;
        continue;
      } else if (const bool hides = each.selects() && each.number <= hidden_score;
                 (!hides && each.kind != Kind::Add) || !fit(each)) {
        return false;
      }
      adds = adds || each.kind == Kind::Add;
      fills = fills || each.fills_finitely();
      found_.masking.push_back(each);
    }
    // With both, a finite filling could be a row's largest score although other keys are visible.
    return (!adds || !fills) && scale_of_masks >= least_scale_of_masks;
  }

  // A hook or a custom derivative may have made it anything.
  bool gradient_has_same_changes() {
    double scale = 1;
    int tanh = -1;
    auto selections = found_.masking | std::views::reverse | std::views::filter(&ScoreChange::selects);
    auto next = selections.begin();
    for (ScoreChange& each : gradient_changes_) {
      if (each.kind == Kind::Scale) {
        scale *= each.number;
      } else if (each.kind == Kind::TanhGradient && tanh < 0 && shows(each.other, tanh_)) {
        tanh = tanh_;
      } else if (next != selections.end() && each.kind == next->kind && each.number == 0 && fit(each) &&
                 each.other == next->other) {
        ++next;
      } else {
        return false;
      }
    }
    found_.gradient_scale = scale / found_.op.scale;
    return next == selections.end() && tanh == tanh_ && std::isnormal(static_cast<float>(found_.gradient_scale));
  }

  TraceReader& reader_;
  int scores_;
  const Shape& shape_;
  DType dtype_ = reader_.node(scores_).dtype;
  int weights_ = -1, tanh_ = -1;
  int weights_gradient_ = -1, softmax_gradient_ = -1;
  int tanh_gradient_ = -1;  // A second reader of the tanh, until the gradient has passed it.
  std::vector<ScoreChange> changes_, gradient_changes_;
  Region values_;
  std::array<std::optional<Use>, 3> uses_;  // Those that make the gradients of query, key and value.
  SpelledAttention found_;
};

}  // namespace

std::optional<SpelledAttention> SpelledAttention::at(TraceReader& reader, int scores) {
  const graph::Node& node = reader.node(scores);
  if (!is_plain_matmul(reader, scores) || !is_floating(node.dtype) || is_float8(node.dtype) || numel(node.shape) == 0)
    return std::nullopt;
  return Matcher(reader, scores).run();
}

}  // namespace frit::ops
