#pragma once

#include <complex>
#include <cstdint>
#include <tuple>

#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>
#include <lapacke.h>

// OpenBLAS is opened on first use, so that other programs neither load it nor start its threads.
namespace frit::cpu {

// Raises if the library or the function is missing.
void* find_in_openblas(const char* name);

// While it lives, OpenBLAS uses at most `threads`. Its count is one for the process, so overlapping calls get the
// least that any of them asks for, and none waits. Afterwards the host program has its own count back.
class BlasThreads {
 public:
  explicit BlasThreads(int threads);
  BlasThreads(const BlasThreads&) = delete;
  BlasThreads& operator=(const BlasThreads&) = delete;
  ~BlasThreads();

 private:
  int threads_;
};

// The functions for elements of type T, under their real names.
template <class T>
struct Lapack {
  using Real = decltype(std::abs(T()));
  static constexpr bool is_complex = !std::is_same_v<T, Real>;
  static constexpr std::size_t place = (is_complex ? 2 : 0) + (std::is_same_v<Real, double> ? 1 : 0);

  template <class... Functions>
  using Own = std::tuple_element_t<place, std::tuple<Functions...>>;

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define FRIT_VARIANTS(member, s, d, c, z)                              \
  Own<decltype(&s), decltype(&d), decltype(&c), decltype(&z)> member = \
      reinterpret_cast<decltype(member)>(find_in_openblas(std::get<place>(std::tuple(#s, #d, #c, #z))))
  // NOLINTEND(bugprone-macro-parentheses)
#define FRIT_LAPACK(real, complex) \
  FRIT_VARIANTS(real, LAPACKE_s##real, LAPACKE_d##real, LAPACKE_c##complex, LAPACKE_z##complex)
#define FRIT_BLAS(name) FRIT_VARIANTS(name, cblas_s##name, cblas_d##name, cblas_c##name, cblas_z##name)
  FRIT_BLAS(trsm);
  FRIT_BLAS(trsv);
  FRIT_LAPACK(getrf_work, getrf_work);
  FRIT_LAPACK(potrf_work, potrf_work);
  FRIT_LAPACK(gbsv_work, gbsv_work);
  FRIT_LAPACK(geqrf_work, geqrf_work);
  FRIT_LAPACK(orgqr_work, ungqr_work);
  FRIT_LAPACK(syevd, heevd);
  FRIT_LAPACK(gesdd, gesdd);
  FRIT_LAPACK(geev, geev);
  FRIT_LAPACK(ggev, ggev);
  FRIT_LAPACK(gees, gees);
  FRIT_LAPACK(gges, gges);
#undef FRIT_BLAS
#undef FRIT_LAPACK
#undef FRIT_VARIANTS

  static const Lapack& get() {
    static const Lapack functions;
    return functions;
  }
};

}  // namespace frit::cpu
