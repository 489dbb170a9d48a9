// The views and writes of Python's tensors.
#include <frit/alias.hpp>
#include <frit/ops/manipulation.hpp>

#include "casters.hpp"

using namespace frit;
using detail::Alias;

namespace {

using Sizes = std::vector<std::int64_t>;

// These make a method from a function of a tensor and further arguments.
template <class... Args>
auto as_view(Tensor (*function)(const Tensor&, Args...)) {
  return [function](const Alias& self, Args... args) {
    return self.view([&](const Tensor& x) { return function(x, args...); });
  };
}

template <class... Args>
auto as_views(Tensors (*function)(const Tensor&, Args...)) {
  return [function](const Alias& self, Args... args) {
    return self.views([&](const Tensor& x) { return function(x, args...); });
  };
}

template <class... Args>
auto as_reshape(Tensor (*function)(const Tensor&, Args...), bool expects_view = false) {
  return [=](const Alias& self, Args... args) { return self.reshaped(function(self.read(), args...), expects_view); };
}

void bind_views(nb::class_<Alias>& alias) {
  alias.def("index", [](const Alias& self, const nb::tuple& items) { return self.index(to_indices(items)); })
      .def("reshape", as_reshape(&reshape))
      .def("view", as_reshape(&reshape, true))
      .def("can_view", &Alias::can_view)
      .def("flatten", as_reshape(&flatten))
      .def("expand_dims", as_reshape(&expand_dims))
      .def("squeeze", as_reshape(+[](const Tensor& x, const AxisList& axes) { return squeeze(x, to_axes(axes)); }))
      .def("permute_dims", as_view(&permute_dims))
      .def("transpose", as_view(&transpose))
      .def("moveaxis",
           as_view(+[](const Tensor& x, const Sizes& from, const Sizes& to) { return moveaxis(x, from, to); }))
      .def("flip", as_view(+[](const Tensor& x, const AxisList& axes) { return flip(x, to_axes(axes)); }))
      .def("unfold", as_view(&unfold))
      .def("diagonal", as_view(&diagonal))
      .def("broadcast_to", as_view(&broadcast_to))
      .def("chunk", as_views(&chunk))
      .def("unstack", as_views(&unstack))
      .def("split", as_views(&split))
      .def("split_at", as_views(&split_at))
      .def("real", &Alias::real)
      .def("imag", &Alias::imag)
      .def("detach", &Alias::detach)
      .def("is_contiguous", &Alias::is_contiguous);
}

}  // namespace

void bind_alias(nb::module_& m) {
  nb::class_<Alias> alias(m, "Alias");
  alias.def(nb::init<const Tensor&>())
      .def(nb::init<const Parameter&, bool>())
      .def("read", &Alias::read)
      .def("has_at", [](const Alias& self, const nb::tuple& items,
                        const Alias& other) { return self.has_at(to_indices(items), other); })
      .def("write", &Alias::write)
      .def("set",
           [](const Alias& self, const nb::tuple& items, const Operand& value) { self.set(to_indices(items), value); })
      .def("set_selected",
           [](const Alias& self, const nb::tuple& items, const Operand& value) {
             const Indices indices = to_indices(items);
             const Waiting waiting;
             self.set(indices, value);
           })
      .def("set_requires_grad", &Alias::set_requires_grad)
      .def("set_data", &Alias::set_data)
      .def("clear_grad", &Alias::clear_gradient)
      .def("parameter", &Alias::parameter)
      .def("variable", &Alias::variable)
      .def("place_on_tape", &Alias::place_on_tape)
      .def("is_at", &Alias::is_at)
      .def("shares", &Alias::shares);
  bind_views(alias);
  m.def("read_only", [](const Tensor& value, const std::string& reason, const std::optional<Parameter>& owner) {
    return Alias::read_only(value, reason, owner.value_or(Parameter()));
  });
  m.def("gradient_of", &Alias::gradient_of).def("set_gradient", &Alias::set_gradient);
  m.def("buffer", [](const Alias& source, const std::optional<Alias>& before) {
    return Alias::buffer(source, before ? &*before : nullptr);
  });
  m.def("clone", &detail::clone).def("check_gradients", &detail::check_gradients, Waits());
}
