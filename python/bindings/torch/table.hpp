#pragma once

#include <frit/distributions.hpp>
#include <frit/ops.hpp>
#include <map>
#include <string>
#include <tuple>

#include "tensors.hpp"

// The table of ATen's operations. An entry is a function with the parameters of the schema, of which it may leave out
// the last ones. The in-place, `out=` and `_foreach` forms are derived from it.
namespace frit::aten {

using Int = std::int64_t;
using Results = detail::SmallVector<Result, 1>;
using Mask = std::vector<bool>;

enum class Format : std::uint8_t { Preserve, Contiguous, ChannelsLast, ChannelsLast3d };

// The strides that PyTorch gives a result, on which programs rely when they call `view`.
enum class Strides : std::uint8_t {
  Contiguous,
  LikeInputs,  // Its axes are in the order of the arguments' strides.
  LikeImages,  // Channels-last if an argument of its rank is.
};

// A tensor or a number that takes part in type promotion.
struct Value {
  enum class Rank : std::uint8_t { Number, ZeroRank, Dimensioned };

  [[nodiscard]] bool is_number() const { return !tensor.defined(); }
  // As an operand of an operation that computes in `common`.
  [[nodiscard]] Value in(DType common) const;
  [[nodiscard]] Tensor to(DType common) const;
  operator Operand() const { return is_number() ? Operand(number) : Operand(tensor); }

  Tensor tensor;
  Scalar number;  // Also for a zero-rank CPU tensor.
  DType dtype = bool_;
  Rank rank = Rank::Number;
};

// A `Value`, unless it is a sum of slices.
struct Summand {
  [[nodiscard]] Value read() const {
    return slices ? Value{tensor.read(), {}, tensor.dtype, Value::Rank::Dimensioned} : value;
  }

  Value value;
  std::shared_ptr<SliceSum> slices = {};
  Handle tensor = {};
  bool is_target = false;  // The result overwrites it.
};

// `torch.result_type`.
DType common_dtype(std::initializer_list<std::reference_wrapper<const Value>> values);
DType default_dtype();
// Integers and bool become the default dtype.
DType floating(DType dtype);
// What sums of `dtype` are made in.
DType accumulated(DType dtype);
int kind_of(DType dtype);
inline bool is_one(Scalar number) { return number.as<double>() == 1 && number.imag() == 0; }

// A parameter that makes no difference here.
struct Ignored {};

// A `device` parameter. Any other device than frit's is Python's business.
struct OnFrit {};

// A `layout` parameter, likewise.
struct IsStrided {};

// The state of one call of an entry.
struct Call {
  template <class T>
  T next() {
    return from(arguments[taken++], As<T>());
  }

  std::span<const nb::handle> arguments;
  bool is_in_place = false;
  std::size_t taken = 0;
  detail::SmallVector<Strided, 1> irregular;   // The layouts of the tensors so far, once one is not contiguous.
  detail::SmallVector<nb::handle, 4> regular;  // The tensors before that one.
  Format format = Format::Preserve;

  void note(const Handle& tensor);

 private:
  template <class T>
  using As = std::type_identity<T>;

  Handle from(nb::handle argument, As<Handle>);  // Undefined for None, as is a tensor.
  Tensor from(nb::handle argument, As<Tensor>);
  Value from(nb::handle argument, As<Value>);
  Summand from(nb::handle argument, As<Summand>);
  Format from(nb::handle argument, As<Format>);
  static Scalar from(nb::handle argument, As<Scalar>);
  static double from(nb::handle argument, As<double>);
  static Int from(nb::handle argument, As<Int>);
  static bool from(nb::handle argument, As<bool>) { return argument.ptr() == Py_True; }
  static Shape from(nb::handle argument, As<Shape>);  // Empty for None.
  static DType from(nb::handle argument, As<DType>);
  static std::string_view from(nb::handle argument, As<std::string_view>);
  static random::Generator from(nb::handle argument, As<random::Generator>);
  static OnFrit from(nb::handle argument, As<OnFrit>);
  static IsStrided from(nb::handle argument, As<IsStrided>);
  static Ignored from(nb::handle /*argument*/, As<Ignored>) { return {}; }

  template <class T>
  std::optional<T> from(nb::handle argument, As<std::optional<T>>) {
    return argument.is_none() ? std::nullopt : std::optional(from(argument, As<T>()));
  }
  template <class T>
  std::vector<T> from(nb::handle argument, As<std::vector<T>>) {
    std::vector<T> items;
    for (const nb::handle item : argument) items.push_back(from(item, As<T>()));
    return items;
  }
};

struct Entry {
  Results (*invoke)(void (*function)(), Call& call);
  void (*function)();
  std::size_t parameters;
  Strides strides;
};

class Table {
 public:
  // `overloads` are names such as "add.Tensor", with spaces between them.
  template <class Function>
  void add(std::string_view overloads, Function function) {
    add_pointer(overloads, +function);
  }

  Strides strides = Strides::Contiguous;  // For the entries that are added next.
  std::map<std::string, Entry, std::less<>> entries;

 private:
  static Results results_of(Results results) { return results; }
  static Results results_of(Tensor result) { return {std::move(result)}; }
  static Results results_of(const ValuesAndIndices& both) { return {both.values, both.indices}; }
  static Results results_of(const Tensors& results) { return {results.begin(), results.end()}; }

  // It is instantiated once for each signature, not for each entry.
  template <class Returned, class... Parameters>
  void add_pointer(std::string_view overloads, Returned (*function)(Parameters...)) {
    const auto invoke = [](void (*erased)(), Call& call) {
      const std::tuple<std::decay_t<Parameters>...> arguments{call.next<std::decay_t<Parameters>>()...};
      return results_of(std::apply(reinterpret_cast<Returned (*)(Parameters...)>(erased), arguments));
    };
    add_entry(overloads, {invoke, reinterpret_cast<void (*)()>(function), sizeof...(Parameters), strides});
  }
  void add_entry(std::string_view overloads, const Entry& entry);
};

bool is_tensor(nb::handle argument);
Shape strides_in_order(const Shape& shape, const Shape& innermost_first);
// The strides of a result of `shape`.
Shape strides_for(const Shape& shape, Strides rule, const Call& call);

// A zero-rank tensor takes the axes 0 and -1, and an empty list stands for all axes.
Axes axes_of(const Tensor& x, const Shape& dims);
Int axis_of(const Tensor& x, Int dim);
// The few operations that get a negated view as it is, such as the imaginary part of a conjugate, read it with this.
Tensor value_of(const Handle& x);
// For operations that take no negative index. frit's check then finds it out of range.
Tensor from_start(const Tensor& index);
// `x` with at least one axis.
Tensor with_axis(const Tensor& x);
// The gradient by `x` of `function`, whose own result is never computed unless the gradient reads it.
Tensor gradient_of(const std::function<Tensor(const Tensor&)>& function, const Tensor& x, const Tensor& gradient);
// Leaves the call to Python unless `condition` holds. For bad arguments that gives PyTorch's own error.
inline void require(bool condition) {
  if (!condition) throw Unmapped();
}

void add_assertions(Table& table);
void add_creation(Table& table);
void add_fourier(Table& table);
void add_images(Table& table);
void add_indexing(Table& table);
void add_layers(Table& table);
void add_linalg(Table& table);
void add_optimizers(Table& table);
void add_pointwise(Table& table);
void add_reductions(Table& table);
void add_special(Table& table);

}  // namespace frit::aten
