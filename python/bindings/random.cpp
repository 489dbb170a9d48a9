#include <frit/distributions.hpp>

#include "casters.hpp"

using namespace frit;
using namespace frit::random;

void bind_random(nb::module_& parent) {
  nb::module_ m = parent.def_submodule("random");
  nb::class_<Generator>(m, "Generator")
      .def(nb::init<>())
      .def(nb::init<std::uint64_t>())
      .def("state",
           [](const Generator& generator) {
             const Generator::State state = generator.state();
             return std::pair(state.seed, state.draws);
           })
      .def("set_state", [](const Generator& generator, std::uint64_t seed, std::uint64_t draws) {
        generator.set_state({seed, draws});
      });
  using MaybeDType = std::optional<DType>;
  using MaybeDevice = std::optional<Device>;
  nb::class_<Options>(m, "Options")
      .def("__init__", [](Options* self, const std::optional<Shape>& shape, MaybeDType dtype, MaybeDevice device,
                          const Generator& generator) { new (self) Options{shape, dtype, device, generator}; });
  nb::class_<SequenceOptions>(m, "SequenceOptions")
      .def("__init__",
           [](SequenceOptions* self, bool scramble, std::int64_t skip, MaybeDType dtype, MaybeDevice device,
              const Generator& generator) { new (self) SequenceOptions{scramble, skip, dtype, device, generator}; });
  m.def("uniform", &random::uniform)
      .def("normal", &random::normal)
      .def("exponential", &exponential)
      .def("laplace", &laplace);
  m.def("gamma", &random::gamma)
      .def("beta", &random::beta)
      .def("chisquare", &chisquare)
      .def("standard_t", &standard_t)
      .def("f", &f);
  m.def("dirichlet", &dirichlet)
      .def("multivariate_normal", &multivariate_normal, Waits())
      .def("wishart", &wishart, Waits());
  m.def("integers", &integers).def("bernoulli", &bernoulli).def("poisson", &poisson).def("binomial", &binomial);
  m.def("multinomial", &multinomial).def("categorical", &categorical);
  m.def("permutation", nb::overload_cast<std::int64_t, const Options&>(&permutation));
  m.def("shuffled", nb::overload_cast<const Tensor&, std::int64_t, const Generator&>(&permutation));
  m.def("sobol", &sobol).def("halton", &halton).def("latin_hypercube", &latin_hypercube);
}
