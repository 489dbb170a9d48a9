// Indices with tensors among their items, by NumPy's rules.
#include <algorithm>

#include "core/placement.hpp"
#include "ops/array/indexed.hpp"

namespace frit {
namespace {

using namespace ops;

const Tensor* tensor_in(const Index& index) {
  const auto* held = std::get_if<std::shared_ptr<const Tensor>>(&index.item());
  return held != nullptr ? held->get() : nullptr;
}

std::int64_t axes_named_by(const Index& index) {
  if (const Tensor* tensor = tensor_in(index)) return tensor->dtype() == bool_ ? tensor->ndim() : 1;
  return std::holds_alternative<std::int64_t>(index.item()) || std::holds_alternative<Slice>(index.item()) ? 1 : 0;
}

// An index as a view that leaves the axes of its tensors and integers whole, and one position in those axes joined.
class Selection {
 public:
  Selection(const Tensor& x, const Indices& indices) : x_(x) {
    std::int64_t named = 0;
    for (const Index& index : indices) named += axes_named_by(index);
    if (named > x.ndim()) fail<IndexError>("index: ", named, " indices are too many for shape ", x.shape());
    bool in_run = false;
    int runs = 0;
    for (const Index& index : indices) {
      const bool advanced = tensor_in(index) != nullptr || std::holds_alternative<std::int64_t>(index.item());
      runs += int{advanced && !in_run};
      in_run = advanced;
      if (advanced) {
        add_advanced(index);
        continue;
      }
      const std::int64_t passed =
          std::holds_alternative<Ellipsis>(index.item()) ? x.ndim() - named : axes_named_by(index);
      axis_ += passed;
      view_axis_ += std::holds_alternative<NewAxis>(index.item()) ? 1 : passed;
      basic_.push_back(index);
    }
    // Separated by other items, the indexed axes go to the front.
    first_ = runs == 1 ? axes_[0] : 0;
    while (places_.size() < axes_.size()) places_.push_back(first_ + std::ssize(places_));
    moved_ = moveaxis(x[basic_], axes_, places_);
  }

  // The one mask that is the index's only tensor, shaped to broadcast against the view, or else undefined.
  [[nodiscard]] Tensor lone_mask() const {
    if (parts_.size() != 1 || parts_[0].index.dtype() != bool_) return {};
    return along_axis(flatten(parts_[0].index), first_, joined().ndim());
  }

  [[nodiscard]] std::int64_t axis() const { return first_; }
  [[nodiscard]] Tensor joined() const { return flatten(moved_, first_, places_.back()); }

  // `x` with new values for `joined()`.
  [[nodiscard]] Tensor with_joined(const Tensor& values) const {
    return with_updated(x_, basic_, moveaxis(reshape(values, moved_.shape()), places_, axes_));
  }

  [[nodiscard]] Tensor positions() const {
    Tensors each;
    Shape shape;
    for (const Part& part : parts_) each.push_back(part.index.dtype() == bool_ ? flat_nonzero(part.index) : part.index);
    try {
      for (const Tensor& index : each) broadcast_into("index", shape, index.shape());
    } catch (const ShapeError& error) {
      throw IndexError(error.what());
    }
    if (each.size() == 1) return each[0];
    // No index is in range for an empty axis, which is reported only if something is selected.
    if (numel(shape) == 0) return zeros(shape, beside(x_, int64));
    Tensor flat = checked_positions(each[0], parts_[0].size);
    for (std::size_t i = 1; i < each.size(); ++i)
      flat = flat * parts_[i].size + checked_positions(each[i], parts_[i].size);
    return flat;
  }

 private:
  struct Part {
    Tensor index;
    std::int64_t size;
  };

  void add_advanced(const Index& index) {
    const Tensor* given = tensor_in(index);
    const std::int64_t count = axes_named_by(index);
    const Shape sizes(x_.shape().begin() + axis_, x_.shape().begin() + axis_ + count);
    Tensor tensor;
    if (given == nullptr) {
      const std::int64_t position = std::get<std::int64_t>(index.item());
      if (position < -sizes[0] || position >= sizes[0])
        fail<IndexError>("index: ", position, " is out of range for axis ", axis_, " of shape ", x_.shape());
      tensor = full({}, position, beside(x_));
    } else {
      tensor = follows_other_operands(given->device(), given->ndim()) ? given->to(x_.device()) : *given;
    }
    if (tensor.dtype() != bool_ && !is_integer(tensor.dtype()))
      fail<IndexError>("index: a tensor must hold integers or bool, not ", tensor.dtype());
    // As in NumPy, an empty axis of a mask fits any size.
    const auto fits = [](std::int64_t own, std::int64_t size) { return own == size || own == 0; };
    if (tensor.dtype() == bool_ && !std::ranges::equal(tensor.shape(), sizes, fits))
      fail<IndexError>("index: a mask of shape ", tensor.shape(), " does not fit shape ", x_.shape(), " at axis ",
                       axis_);
    if (tensor.dtype() == bool_ && tensor.shape() != sizes) tensor = zeros(sizes, beside(x_, bool_));
    parts_.push_back({tensor, numel(sizes)});
    axis_ += count;
    for (std::int64_t i = 0; i < std::max<std::int64_t>(count, 1); ++i) {
      basic_.push_back(count == 0 ? Index(newaxis) : Index(Slice{}));
      axes_.push_back(view_axis_++);
    }
  }

  const Tensor& x_;
  Indices basic_;
  std::vector<Part> parts_;
  std::vector<std::int64_t> axes_;    // The indexed ones, in the view.
  std::vector<std::int64_t> places_;  // Where they are moved to.
  std::int64_t axis_ = 0;
  std::int64_t view_axis_ = 0;
  std::int64_t first_ = 0;
  Tensor moved_;
};

}  // namespace

Index::Index(const Tensor& tensor) : item_(std::make_shared<const Tensor>(wrap(node_of(tensor, "index")))) {}

Tensor ops::select_advanced(const Tensor& x, const Indices& indices) {
  const Indexing named("index");
  const Selection selection(x, indices);
  const Tensor joined = selection.joined();
  // With no view in between, the gradients of many lookups in `x` are added to one tensor.
  const bool takes_rows = indices.size() == 1 && joined.ndim() == x.ndim();
  return take(takes_rows ? x : joined, selection.positions(), selection.axis());
}

Tensor ops::assign_advanced(const Tensor& x, const Indices& indices, const Operand& value) {
  const Indexing named("set");
  const Selection selection(x, indices);
  const Tensor target = selection.joined();
  const std::int64_t axis = selection.axis();
  // A value that is the same for all that a mask selects needs no count, so nothing is evaluated.
  const std::int64_t trailing = target.ndim() - axis;
  const bool is_uniform = value.is_number() || value.tensor().ndim() < trailing || value.tensor().size(-trailing) == 1;
  if (const Tensor mask = selection.lone_mask(); mask.defined() && is_uniform)
    return selection.with_joined(where(mask, fitted("set", value, target.shape(), x), target));

  const Tensor positions = selection.positions();
  check_indices("set", positions, target.size(axis));
  Shape selected(target.shape().begin(), target.shape().begin() + axis);
  selected.append(positions.shape().begin(), positions.shape().end());
  selected.append(target.shape().begin() + axis + 1, target.shape().end());
  const Tensor updates = reshape(fitted("set", value, selected, x), with_size(target.shape(), axis, positions.numel()));
  return selection.with_joined(replace_at(target, axis, along_axis(positions, axis, target.ndim()), updates));
}

}  // namespace frit
