#include "table.hpp"

#include <algorithm>
#include <frit/error.hpp>
#include <numeric>

#include "../casters.hpp"

namespace frit::aten {
namespace {

template <class Enum>
Enum position_in(const std::vector<nb::handle>& known, nb::handle argument) {
  const auto found = std::ranges::find(known, argument.ptr(), &nb::handle::ptr);
  require(found != known.end());
  return static_cast<Enum>(found - known.begin());
}

// Of two dtypes, the one of the weaker operands counts only if it is of a higher kind.
DType outranking(std::optional<DType> strong, DType weak) {
  if (!strong || kind_of(weak) <= kind_of(*strong)) return strong.value_or(weak);
  if (is_complex(weak) && is_floating(*strong)) return *strong == float64 ? complex128 : complex64;
  return weak;
}

Value operand_of(const Handle& tensor) {
  if (tensor.is_on_cpu() && tensor.shape.empty()) return {{}, tensor.number(), tensor.dtype, Value::Rank::ZeroRank};
  return {tensor.read(), {}, tensor.dtype, tensor.shape.empty() ? Value::Rank::ZeroRank : Value::Rank::Dimensioned};
}

Shape channels_last_order(std::size_t rank) {
  Shape order{1};
  for (auto axis = static_cast<Int>(rank); --axis > 1;) order.push_back(axis);
  order.push_back(0);
  return order;
}

bool is_channels_last(const Strided& layout) {
  Int least = 1;
  for (const Int axis : channels_last_order(layout.shape.size())) {
    if (layout.shape[axis] == 1) continue;
    if (layout.strides[axis] < least) return false;
    least = layout.strides[axis] * layout.shape[axis];
  }
  return layout.shape[1] > 1 && layout.strides[1] < layout.strides.back();
}

// As TensorIterator orders axes: the first operand that tells two apart decides, and broadcast ones have no say.
Shape order_of_operands(const Shape& shape, std::span<const Strided> operands) {
  const auto lies_outside = [&](Int first, Int second) -> std::optional<bool> {
    for (const Strided& operand : operands) {
      const Int missing = std::ssize(shape) - std::ssize(operand.shape);
      if (missing < 0 || std::min(first, second) < missing) continue;
      const auto stride = [&](Int axis) {
        return operand.shape[axis - missing] == shape[axis] ? operand.strides[axis - missing] : 0;
      };
      if (stride(first) == 0 || stride(second) == 0) continue;
      if (stride(first) != stride(second)) return stride(first) > stride(second);
      if (shape[first] > shape[second]) return true;
    }
    return std::nullopt;
  };
  Shape order(shape.size(), 0);
  std::iota(std::reverse_iterator(order.end()), std::reverse_iterator(order.begin()), 0);
  for (std::size_t next = 1; next < order.size(); ++next) {
    for (std::size_t place = next, earlier = next; earlier-- > 0;) {
      const std::optional<bool> swaps = lies_outside(order[earlier], order[place]);
      if (swaps == false) break;
      if (swaps == true) std::swap(order[earlier], order[std::exchange(place, earlier)]);
    }
  }
  return order;
}

}  // namespace

bool is_tensor(nb::handle argument) {
  return PyObject_TypeCheck(argument.ptr(), reinterpret_cast<PyTypeObject*>(pytorch().tensor_type.ptr())) != 0;
}

Shape strides_in_order(const Shape& shape, const Shape& innermost_first) {
  Shape strides(shape.size(), 0);
  Int step = 1;
  for (const Int axis : innermost_first) {
    strides[axis] = step;
    step *= std::max<Int>(shape[axis], 1);
  }
  return strides;
}

int kind_of(DType dtype) { return int{dtype != bool_} + int{dtype > uint64} + int{is_complex(dtype)}; }

DType default_dtype() { return position_in<DType>(pytorch().dtypes, pytorch().default_dtype()); }
DType floating(DType dtype) { return kind_of(dtype) < 2 ? default_dtype() : dtype; }
DType accumulated(DType dtype) { return is_floating(dtype) && dtype != float64 ? float32 : dtype; }

DType common_dtype(std::initializer_list<std::reference_wrapper<const Value>> values) {
  std::array<std::optional<DType>, 3> by_rank;
  for (const Value& value : values) {
    std::optional<DType>& known = by_rank[static_cast<std::size_t>(value.rank)];
    known = known ? result_type(*known, value.dtype) : value.dtype;
  }
  const auto& [numbers, zero_rank, dimensioned] = by_rank;
  const std::optional<DType> tensors = zero_rank ? outranking(dimensioned, *zero_rank) : dimensioned;
  if (!numbers || (tensors && kind_of(*numbers) <= kind_of(*tensors))) return tensors.value_or(bool_);
  if (kind_of(*numbers) < 2) return *numbers;
  const DType usual = default_dtype();
  return outranking(tensors, is_floating(*numbers) ? usual : usual == float64 ? complex128 : complex64);
}

// frit's own operations widen a narrow float as they read it.
Value Value::in(DType common) const {
  const bool stays = is_number() || (rank == Rank::Dimensioned && is_floating(dtype) && is_floating(common));
  return stays ? *this : Value{tensor.to(common), {}, common, rank};
}

Tensor Value::to(DType common) const {
  return is_number() ? full({}, number, {common, current_device()}) : tensor.to(common);
}

void Call::note(const Handle& tensor) {
  if (irregular.empty() && tensor.is_contiguous()) return regular.push_back(tensor.object());
  for (const nb::handle earlier : std::exchange(regular, {})) irregular.push_back(Handle(earlier));
  irregular.push_back(tensor);
}

Handle Call::from(nb::handle argument, As<Handle>) {
  if (argument.is_none()) return {};
  Handle tensor(argument);
  note(tensor);
  return tensor;
}

Tensor Call::from(nb::handle argument, As<Tensor>) {
  if (argument.is_none()) return {};
  if (!is_tensor(argument)) return from(argument, As<Value>()).to(from(argument, As<Scalar>()).dtype());
  return from(argument, As<Handle>()).read();
}

Value Call::from(nb::handle argument, As<Value>) {
  if (!is_tensor(argument)) {
    const Scalar number = scalar_from(argument);
    return {.number = number, .dtype = number.dtype()};
  }
  return operand_of(from(argument, As<Handle>()));
}

Summand Call::from(nb::handle argument, As<Summand>) {
  if (!is_tensor(argument)) return {from(argument, As<Value>())};
  Handle tensor = from(argument, As<Handle>());
  std::shared_ptr<SliceSum> slices = tensor.slices();
  if (!slices) return {operand_of(tensor)};
  return {{}, std::move(slices), std::move(tensor), is_in_place && taken == 1};
}

Format Call::from(nb::handle argument, As<Format>) {
  return format = argument.is_none() ? Format::Preserve : position_in<Format>(pytorch().formats, argument);
}

Scalar Call::from(nb::handle argument, As<Scalar>) { return scalar_from(argument); }

double Call::from(nb::handle argument, As<double>) {
  const Scalar number = scalar_from(argument);
  require(!is_complex(number.dtype()));
  return number.as<double>();
}

Int Call::from(nb::handle argument, As<Int>) { return nb::cast<Int>(argument); }

Shape Call::from(nb::handle argument, As<Shape>) {
  Shape items;
  if (argument.is_none()) return items;
  if (PyLong_Check(argument.ptr())) return {nb::cast<Int>(argument)};
  for (const nb::handle item : argument) items.push_back(nb::cast<Int>(item));
  return items;
}

DType Call::from(nb::handle argument, As<DType>) { return position_in<DType>(pytorch().dtypes, argument); }

std::string_view Call::from(nb::handle argument, As<std::string_view>) {
  return argument.is_none() ? "" : nb::borrow<nb::str>(argument).c_str();
}

random::Generator Call::from(nb::handle argument, As<random::Generator>) {
  return argument.is_none() ? random::Generator() : random::Generator(nb::cast<Int>(pytorch().seed_from(argument)));
}

OnFrit Call::from(nb::handle argument, As<OnFrit>) {
  require(argument.is_none() || argument.equal(pytorch().devices[0]) || argument.equal(pytorch().devices[1]));
  return {};
}

IsStrided Call::from(nb::handle argument, As<IsStrided>) {
  require(argument.is_none() || argument.is(pytorch().strided));
  return {};
}

void Table::add_entry(std::string_view overloads, const Entry& entry) {
  for (std::size_t start = 0; start < overloads.size();) {
    const std::size_t end = std::min(overloads.find(' ', start), overloads.size());
    entries.emplace(overloads.substr(start, end - start), entry);
    start = end + 1;
  }
}

Shape strides_for(const Shape& shape, Strides rule, const Call& call) {
  const std::size_t rank = shape.size();
  if (call.format == Format::ChannelsLast || call.format == Format::ChannelsLast3d) {
    if (rank != (call.format == Format::ChannelsLast ? 4 : 5))
      throw std::runtime_error("that channels-last format does not fit the shape " + to_string(shape));
    return strides_in_order(shape, channels_last_order(rank));
  }
  if (call.irregular.empty() || rule == Strides::Contiguous || call.format == Format::Contiguous)
    return contiguous_strides(shape);
  if (rule == Strides::LikeInputs) return strides_in_order(shape, order_of_operands(shape, call.irregular));
  const bool follows = (rank == 4 || rank == 5) && std::ranges::any_of(call.irregular, [&](const Strided& layout) {
                         return layout.shape.size() == rank && is_channels_last(layout);
                       });
  return follows ? strides_in_order(shape, channels_last_order(rank)) : contiguous_strides(shape);
}

Int axis_of(const Tensor& x, Int dim) {
  const Int rank = std::max<Int>(x.ndim(), 1);
  require(dim >= -rank && dim < rank);
  return dim < 0 ? dim + rank : dim;
}

Axes axes_of(const Tensor& x, const Shape& dims) {
  std::vector<Int> axes;
  for (const Int dim : dims) axes.push_back(axis_of(x, dim));
  return axes.empty() || x.ndim() == 0 ? Axes() : Axes(axes);
}

Tensor with_axis(const Tensor& x) { return x.ndim() == 0 ? reshape(x, {1}) : x; }

Tensor gradient_of(const std::function<Tensor(const Tensor&)>& function, const Tensor& x, const Tensor& gradient) {
  Tensors results;
  const detail::Pullback pullback([&](const Tensors& in) { return Tensors{function(in[0])}; }, {x}, results);
  const Tensor found = pullback({broadcast_to(gradient, results[0].shape())}, {true})[0];
  return found.defined() ? found : zeros_like(x);
}

}  // namespace frit::aten
