// The extension module under `frit.onnx`. `frit._core`, which is always loaded first, has its types and exceptions.
#include <nanobind/nanobind.h>

#include "../waiting.hpp"

namespace nb = nanobind;

void bind_export(nb::module_& m);
void bind_model(nb::module_& m);

NB_MODULE(_onnx, m) {
  wait_for_threads_at_exit();
  m.doc() = "The native part of frit.onnx.";
  bind_export(m);
  bind_model(m);
}
