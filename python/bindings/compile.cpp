// The recordings that `frit.compile` keeps.
#include "compile.hpp"

#include <nanobind/stl/function.h>

#include <frit/compile.hpp>

#include "casters.hpp"

using namespace frit;
using detail::Recording;

namespace {

// By value, so that Python gets copies that it may keep.
using Function = std::function<Tensors(Tensors)>;
using Around = std::function<void(std::function<void()>)>;

}  // namespace

void bind_compile(nb::module_& m) {
  nb::class_<Recording>(m, "Recording")
      .def("__init__",
           [](Recording* self, const Function& function, const Tensors& arguments, const Around& around_backward) {
             new (self) Recording(function, arguments, around_backward);
           })
      .def("replay",
           [](const Recording& self, const Tensors& arguments, Function uncompiled) {
             return self.replay(arguments, std::make_shared<const Recording::Function>(std::move(uncompiled)));
           })
      .def("writes_variables", &Recording::writes_variables)
      .def("has_shared_write", &Recording::has_shared_write);
  m.def("can_record", &Recording::is_possible)
      .def("refuse_recording", &Recording::refuse)
      .def("variable_for", &Recording::variable_for)
      .def("signature", [](const Tensors& arguments) {
        const std::string signature = Recording::signature(arguments);
        return nb::bytes(signature.data(), signature.size());
      });
}
