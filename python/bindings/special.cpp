#include <frit/special.hpp>

#include "casters.hpp"

using namespace frit;

void bind_special(nb::module_& parent) {
  nb::module_ m = parent.def_submodule("special");
  m.def("erfc", &special::erfc).def("erfinv", &special::erfinv);
  m.def("gamma", &special::gamma).def("gammaln", &special::gammaln).def("digamma", &special::digamma);
  m.def("beta", &special::beta).def("betaln", &special::betaln);
  m.def("gammainc", &special::gammainc).def("gammaincc", &special::gammaincc).def("betainc", &special::betainc);
  m.def("gammaincinv", &special::gammaincinv).def("gammainccinv", &special::gammainccinv);
  m.def("betaincinv", &special::betaincinv);
  m.def("j0", &special::j0).def("j1", &special::j1).def("y0", &special::y0).def("y1", &special::y1);
  m.def("i0", &special::i0).def("i1", &special::i1).def("k0", &special::k0).def("k1", &special::k1);
  m.def("ellipk", &special::ellipk).def("ellipe", &special::ellipe);
  m.def("airy", [](const Tensor& x) {
    const auto [ai, aip, bi, bip] = special::airy(x);
    return Tensors{ai, aip, bi, bip};
  });
  m.def("fresnel", [](const Tensor& x) {
    const auto [s, c] = special::fresnel(x);
    return Tensors{s, c};
  });
  m.def("eval_legendre", &special::eval_legendre).def("lpmv", &special::lpmv).def("sph_harm_y", &special::sph_harm_y);
  m.def("hyp1f1", &special::hyp1f1, Waits()).def("hyp2f1", &special::hyp2f1, Waits());
}
