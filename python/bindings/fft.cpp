#include <frit/fft.hpp>

#include "casters.hpp"

using namespace frit;

void bind_fft(nb::module_& parent) {
  nb::module_ m = parent.def_submodule("fft");
  const auto along_one = [&](const char* name, Tensor (*function)(const Tensor&, const fft::Options&)) {
    m.def(
        name,
        [function](const Tensor& x, std::optional<std::int64_t> n, std::int64_t axis, int norm) {
          return function(x, {n, axis, static_cast<fft::Norm>(norm)});
        },
        Waits());
  };
  const auto along_several = [&](const char* name, Tensor (*function)(const Tensor&, const fft::OptionsN&)) {
    m.def(
        name,
        [function](const Tensor& x, const std::optional<Shape>& s, const std::optional<Shape>& axes, int norm) {
          return function(x, {s, axes, static_cast<fft::Norm>(norm)});
        },
        Waits());
  };
  along_one("fft", fft::fft);
  along_one("ifft", fft::ifft);
  along_one("rfft", fft::rfft);
  along_one("irfft", fft::irfft);
  along_one("hfft", fft::hfft);
  along_one("ihfft", fft::ihfft);
  along_several("fftn", fft::fftn);
  along_several("ifftn", fft::ifftn);
  along_several("rfftn", fft::rfftn);
  along_several("irfftn", fft::irfftn);
  m.def("fftfreq", &fft::fftfreq).def("rfftfreq", &fft::rfftfreq).def("next_fast_len", &fft::next_fast_len);
  m.def("fftshift", [](const Tensor& x, const AxisList& axes) { return fft::fftshift(x, to_axes(axes)); });
  m.def("ifftshift", [](const Tensor& x, const AxisList& axes) { return fft::ifftshift(x, to_axes(axes)); });
}
