#include "kernel.hpp"

#include <frit/error.hpp>

#include "../casters.hpp"

namespace frit::aten {

Kernel::Kernel(const Entry& entry, Form form, Schema schema, nb::object unmapped)
    : entry_(entry), form_(form), schema_(std::move(schema)), unmapped_(std::move(unmapped)) {
  if (entry.parameters > schema_.names.size() - schema_.outs)
    throw std::invalid_argument("the entry has more parameters than the schema");
}

nb::object recorded(const std::function<nb::object()>& work) {
  const shutdown::Visit visit;
  const detail::SharedRecording shared = recording();
  try {
    return work();
  } catch (const OutOfMemory& error) {
    PyErr_SetString(pytorch().out_of_memory.ptr(), error.what());
    throw nb::python_error();
  }
}

// The dispatcher leaves out arguments that have their default.
nb::object Kernel::operator()(const nb::args& positional, const nb::kwargs& keywords) const {
  Arguments arguments(positional.begin(), positional.end());
  const bool has_keywords = !keywords.empty();
  for (std::size_t i = arguments.size(); i < schema_.names.size(); ++i) {
    PyObject* const given = has_keywords ? PyDict_GetItem(keywords.ptr(), schema_.names[i].ptr()) : nullptr;
    arguments.push_back(given != nullptr ? given : PyList_GET_ITEM(schema_.defaults.ptr(), i));
  }
  return schema_.is_foreach ? call_each(arguments) : call_one(arguments);
}

nb::object Kernel::call_each(const Arguments& lists) const {
  Py_ssize_t count = -1;
  for (const nb::handle list : lists) {
    if (!PyList_Check(list.ptr())) continue;
    if (const Py_ssize_t before = std::exchange(count, PyList_GET_SIZE(list.ptr())); before >= 0 && before != count)
      throw std::runtime_error("Tensor lists must have the same number of tensors");
  }
  if (count <= 0) throw std::runtime_error("Tensor list must have at least one tensor.");
  nb::list results;
  Arguments items = lists;
  for (Py_ssize_t item = 0; item < count; ++item) {
    for (std::size_t i = 0; i < lists.size(); ++i) {
      if (PyList_Check(lists[i].ptr())) items[i] = PyList_GET_ITEM(lists[i].ptr(), item);
    }
    results.append(call_one(items));
  }
  if (form_ == Form::Functional) return results;
  pytorch().increment_version(lists[0]);  // For lists, PyTorch leaves that to the kernel.
  return nb::none();
}

nb::object Kernel::call_one(const Arguments& arguments) const {
  nb::object result = recorded([&]() -> nb::object {
    // Where frit refuses arguments, PyTorch either takes them or has an error of its own for them.
    try {
      return run(arguments);
    } catch (const Unmapped&) {
      return {};
    } catch (const ValueError&) {
      return {};
    } catch (const ShapeError&) {
      return {};
    } catch (const DTypeError&) {
      return {};
    }
  });
  if (result.is_valid()) return result;
  nb::list all;
  for (const nb::handle argument : arguments) all.append(argument);
  return unmapped_(all);
}

nb::object Kernel::run(const Arguments& arguments) const {
  Call call{.arguments = arguments, .is_in_place = form_ == Form::InPlace};
  const Results results = entry_.invoke(entry_.function, call);
  if (form_ == Form::InPlace) {
    if (!results.empty()) write(arguments[0], results[0], call);
    return schema_.returns > 0 ? nb::borrow(arguments[0]) : nb::none();
  }
  const auto deliver = [&](std::size_t i) {
    const Result& result = results[i];
    if (form_ == Form::Functional) return new_tensor(result, strides_for(result.sizes(), entry_.strides, call));
    const nb::handle out = arguments[arguments.size() - schema_.outs + i];
    write(out, result, call);
    return nb::borrow(out);
  };
  if (schema_.returns == 0) return nb::none();
  if (schema_.returns == 1 && !schema_.returns_list) return deliver(0);
  nb::list all;
  for (std::size_t i = 0; i < (schema_.returns_list ? results.size() : schema_.returns); ++i) all.append(deliver(i));
  return schema_.returns_list ? nb::object(all) : nb::tuple(all);
}

void Kernel::write(nb::handle target, const Result& result, const Call& call) const {
  if (result.slices && form_ == Form::InPlace) return Handle(target).write(result.slices);
  const Tensor value = result.slices     ? result.slices->total(contiguous_strides(result.shape))
                       : result.deferred ? result.deferred()
                                         : result.value;
  if (!value.defined()) return;
  Handle handle(target);
  if (kind_of(value.dtype()) > kind_of(handle.dtype)) {
    throw std::runtime_error("result type " + std::string(to_string(value.dtype())) +
                             " can't be cast to the desired output type " + std::string(to_string(handle.dtype)));
  }
  if (handle.shape != value.shape() && form_ == Form::Out) {
    const auto sizes = [](const Shape& shape) { return nb::cast(std::vector(shape.begin(), shape.end())); };
    target.attr("resize_")(sizes(value.shape()));
    target.attr("as_strided_")(sizes(value.shape()), sizes(strides_for(value.shape(), entry_.strides, call)));
    handle = Handle(target);
  } else if (handle.shape != value.shape()) {
    throw std::runtime_error("output with shape " + to_string(handle.shape) + " doesn't match the broadcast shape " +
                             to_string(value.shape()));
  }
  try {
    handle.write(value);
  } catch (const ValueError& error) {
    throw std::runtime_error(error.what());  // PyTorch's CPU would refuse it too.
  }
}

}  // namespace frit::aten
