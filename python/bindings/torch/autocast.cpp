#include "autocast.hpp"

#include "../casters.hpp"
#include "table.hpp"

namespace frit::aten {
namespace {

thread_local std::optional<DType> narrow_dtype;

bool is_converted(DType dtype) { return dtype == float32 || dtype == float16 || dtype == bfloat16; }

// One operation under autocast, for plain tensors. Lists, subclasses and fake tensors go to `general`.
struct Autocasting {
  enum class Policy : std::uint8_t { Narrow, Linear, Convolution, Wide };

  nb::object operator()(const nb::args& given, const nb::kwargs& keywords) const {
    const nb::object wanted = policy == Policy::Wide ? nb::borrow(object_of(float32)) : narrow();
    const DType dtype = wanted.is(object_of(float32)) ? float32 : wanted.is(object_of(float16)) ? float16 : bfloat16;
    const bool is_in_kernel = (policy == Policy::Linear || policy == Policy::Convolution) && !device_of_thread();
    // PyTorch checks that a convolution's bias has its input's dtype.
    const bool has_bias = policy == Policy::Convolution && given.size() > 2 && !given[2].is_none();
    nb::list arguments;
    detail::SmallVector<std::size_t, 4> converted;
    for (const nb::handle argument : given) {
      if (PyList_Check(argument.ptr()) && nb::len(argument) > 0 && is_tensor(argument[0]))
        return general(*given, **keywords);
      if (is_tensor(argument)) {
        const std::optional<Handle> tensor = plain(argument);
        if (!tensor) return general(*given, **keywords);
        const bool is_left = is_in_kernel && (!has_bias || arguments.size() == 1);
        if (!is_left && tensor->is_on_frit() && is_converted(tensor->dtype) && tensor->dtype != dtype)
          converted.push_back(arguments.size());
      }
      arguments.append(argument);
    }
    for (const std::size_t i : converted) arguments[i] = convert(arguments[i], wanted);
    set_excluded(key, true);
    const auto before = std::exchange(narrow_dtype, is_in_kernel ? std::optional(dtype) : std::nullopt);
    const nb::object result = nb::steal(PyObject_Call(function.ptr(), nb::tuple(arguments).ptr(), keywords.ptr()));
    narrow_dtype = before;
    {
      const nb::error_scope kept;
      set_excluded(key, false);
    }
    if (!result.is_valid()) throw nb::python_error();
    return result;
  }

  static nb::handle object_of(DType dtype) { return pytorch().dtypes[static_cast<std::size_t>(dtype)]; }

  [[nodiscard]] std::optional<Handle> plain(nb::handle tensor) const {
    if (!tensor.type().is(pytorch().tensor_type) && !tensor.type().is(parameter_type)) return std::nullopt;
    try {
      return Handle(tensor);
    } catch (const Unmapped&) {
      return std::nullopt;
    }
  }

  Policy policy;
  nb::object function, general, narrow;
  nb::object convert, parameter_type, set_excluded, key;
};

}  // namespace

Tensor operand_in(const Handle& operand, DType dtype) {
  if (!operand.defined()) return {};
  return operand.dtype != dtype && is_converted(operand.dtype) && is_converted(dtype) ? operand.read_as(dtype)
                                                                                      : operand.read();
}

Tensor narrowed(const Handle& operand) { return operand_in(operand, narrow_dtype.value_or(operand.dtype)); }

Tensor gradient_for(const Handle& operand, const Tensor& gradient) {
  return gradient.defined() ? gradient.to(operand.dtype) : gradient;
}

bool are_factors(DType a, DType b) {
  return a == b || (is_converted(a) && is_converted(b) && (a == float32 || b == float32));
}

void bind_autocast(nb::module_& m) {
  m.def("autocasting", [](const std::string& policy, nb::object function, nb::object general, nb::object narrow) {
    using enum Autocasting::Policy;
    const nb::module_ torch = nb::module_::import_("torch");
    const Autocasting kernel{policy == "wide"     ? Wide
                             : policy == "narrow" ? Narrow
                             : policy == "linear" ? Linear
                                                  : Convolution,
                             std::move(function),
                             std::move(general),
                             std::move(narrow),
                             torch.attr("Tensor").attr("to"),
                             torch.attr("nn").attr("Parameter"),
                             torch.attr("_C").attr("_dispatch_tls_set_dispatch_key_excluded"),
                             torch.attr("_C").attr("DispatchKey").attr("AutocastPrivateUse1")};
    return nb::cpp_function(
        [kernel](const nb::args& given, const nb::kwargs& keywords) { return kernel(given, keywords); });
  });
}

}  // namespace frit::aten
