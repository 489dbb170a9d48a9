#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <complex>
#include <frit/tensor.hpp>

#include "waiting.hpp"

namespace nb = nanobind;

void bind_alias(nb::module_& m);
void bind_operations(nb::module_& m);
void bind_array_library(nb::module_& m);
void bind_autograd(nb::module_& m);
void bind_composite_layers(nb::module_& m);
void bind_convolution_layers(nb::module_& m);
void bind_modules(nb::module_& m);
void bind_convolutional(nb::module_& m);
void bind_elementwise(nb::module_& m);
void bind_exchange(nb::module_& m);
void bind_fft(nb::module_& m);
void bind_layers(nb::module_& m);
void bind_linalg(nb::module_& m);
void bind_matrix_functions(nb::module_& m);
void bind_quant(nb::module_& m);
void bind_random(nb::module_& m);
void bind_sparse(nb::module_& m);
void bind_sparse_solvers(nb::module_& m);
void bind_special(nb::module_& m);
void bind_training(nb::module_& m);
void bind_transformers(nb::module_& m);

// The package has already turned every item into an int, a slice, a tensor, None or the ellipsis.
frit::Indices to_indices(const nb::tuple& items);

using MaybeTensor = std::optional<frit::Tensor>;

using AxisList = std::optional<std::vector<std::int64_t>>;

inline frit::Axes to_axes(const AxisList& axes) { return axes ? frit::Axes(*axes) : frit::Axes(); }

// An undefined tensor for None.
inline frit::Tensor or_undefined(const MaybeTensor& tensor) { return tensor.value_or(frit::Tensor()); }

// None for an undefined tensor.
inline std::optional<frit::Tensor> or_none(const frit::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

namespace nanobind::detail {

template <>
struct type_caster<frit::Shape> {
  NB_TYPE_CASTER(frit::Shape, io_name("collections.abc.Sequence[int]", "tuple[int, ...]"))

  bool from_python(handle source, std::uint8_t flags, cleanup_list* cleanup) noexcept {
    make_caster<std::vector<std::int64_t>> sizes;
    if (!sizes.from_python(source, flags, cleanup)) return false;
    value = frit::Shape(sizes.value.begin(), sizes.value.end());
    return true;
  }

  static handle from_cpp(const frit::Shape& shape, rv_policy, cleanup_list*) noexcept {
    PyObject* sizes = PyTuple_New(std::ssize(shape));
    for (Py_ssize_t i = 0; sizes != nullptr && i < std::ssize(shape); ++i)
      PyTuple_SetItem(sizes, i, PyLong_FromLongLong(shape[i]));
    return sizes;
  }
};

template <>
struct type_caster<frit::Scalar> {
  NB_TYPE_CASTER(frit::Scalar, const_name("bool | int | float | complex"))

  bool from_python(handle source, std::uint8_t flags, cleanup_list* cleanup) noexcept {
    make_caster<std::int64_t> integer;
    make_caster<std::uint64_t> large;
    if (PyBool_Check(source.ptr())) {
      value = source.ptr() == Py_True;
    } else if (PyFloat_Check(source.ptr())) {
      value = PyFloat_AsDouble(source.ptr());
    } else if (PyLong_Check(source.ptr()) && integer.from_python(source, flags, cleanup)) {
      value = integer.value;
    } else if (PyLong_Check(source.ptr()) && large.from_python(source, flags, cleanup)) {
      value = large.value;
    } else if (PyComplex_Check(source.ptr())) {
      value = std::complex(PyComplex_RealAsDouble(source.ptr()), PyComplex_ImagAsDouble(source.ptr()));
    } else {
      return false;
    }
    return true;
  }
};

// A caster for a type without a default constructor, which `Convert` makes from the first of `Sources` that fits.
template <class Target, class... Sources>
struct converting_caster {
  using Value = Target;
  static constexpr auto Name = union_name(make_caster<Sources>::Name...);
  template <class>
  using Cast = const Target&;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, std::uint8_t flags, cleanup_list* cleanup) noexcept {
    return (convert<Sources>(source, flags, cleanup) || ...);
  }
  explicit operator const Target&() const { return *value; }  // NOLINT(bugprone-unchecked-optional-access)

  std::optional<Target> value;

 private:
  template <class Source>
  bool convert(handle source, std::uint8_t flags, cleanup_list* cleanup) {
    make_caster<Source> caster;
    if (source.is_none() || !caster.from_python(source, flags, cleanup)) return false;
    const Source& converted = caster.operator cast_t<const Source&>();
    value.emplace(converted);
    return true;
  }
};

template <>
struct type_caster<frit::Operand> : converting_caster<frit::Operand, frit::Tensor, frit::Scalar> {};

}  // namespace nanobind::detail
