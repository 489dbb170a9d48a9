#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <frit/quant.hpp>

#include "casters.hpp"

using namespace frit;
using quant::QuantizedMatrix;
using std::filesystem::path;

void bind_quant(nb::module_& m) {
  nb::class_<QuantizedMatrix>(m, "QuantizedMatrix")
      .def("format", [](const QuantizedMatrix& self) { return static_cast<int>(self.scheme().format); })
      .def("shape", &QuantizedMatrix::shape)
      .def("scheme",
           [](const QuantizedMatrix& self) { return std::pair(self.scheme().bits, self.scheme().group_size); })
      .def("codes", [](const QuantizedMatrix& self) { return self.codes(); })
      .def("scales", [](const QuantizedMatrix& self) { return self.scales(); })
      .def("zero_points", [](const QuantizedMatrix& self) { return or_none(self.zero_points()); })
      .def("to", &QuantizedMatrix::to, Waits());
  m.def(
      "quantized_matrix",
      [](const Shape& shape, std::int64_t bits, std::int64_t group_size, const Tensor& codes, const Tensor& scales,
         const MaybeTensor& zero_points, int format) {
        return QuantizedMatrix(shape, {bits, group_size, static_cast<quant::Format>(format)}, codes, scales,
                               or_undefined(zero_points));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  m.def(
      "quantize",
      [](const Tensor& weight, std::int64_t bits, std::int64_t group_size) {
        return quant::quantize(weight, {bits, group_size});
      },
      Waits());
  m.def("dequantize", &quant::dequantize);
  m.def("quantized_embedding", &quant::embedding);
  m.def("concat_quantized", &quant::concat_rows);
  m.def(
      "quantized_linear",
      [](const Tensor& x, const QuantizedMatrix& weight, const MaybeTensor& bias) {
        return quant::linear(x, weight, or_undefined(bias));
      },
      nb::arg(), nb::arg(), nb::arg().none());
  m.def(
      "save_quantized",
      [](const std::map<std::string, QuantizedMatrix>& quantized, const StateDict& plain, const path& file) {
        quant::save_weights({quantized, plain}, file);
      },
      Waits());
  m.def(
      "load_quantized",
      [](const path& file, Device device, bool mmap) {
        quant::Weights weights = quant::load_weights(file, {device, mmap});
        return std::pair(std::move(weights.quantized), std::move(weights.plain));
      },
      Waits());
}
