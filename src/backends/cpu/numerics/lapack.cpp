#include "backends/cpu/numerics/lapack.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/os.hpp"
#include "core/os_symbols.hpp"
#include "core/text.hpp"

namespace frit::cpu {
namespace {

// Another BLAS in the process, such as MKL, returns complex numbers in another way, so the two must not mix.
// It has to be the build on pthreads: conda-forge's OpenMP build would replace the whole program's OpenMP runtime.
void* open_openblas() {
#if defined(_WIN32)
  const std::string name = "openblas.dll";
#elif defined(__APPLE__)
  const std::string name = "libopenblas.0.dylib";
#else
  const std::string name = "libopenblas.so.0";
#endif
  std::string reason;
  for (const std::string& file : {name, std::string(FRIT_OPENBLAS_FILE)}) {
    if (void* library = os::open_self_contained_library(file, "dgemm_", reason)) return library;
  }
  fail<DeviceError>("linalg: OpenBLAS is missing (", reason, ")");
}

struct ThreadRequests {
  decltype(&openblas_get_num_threads) get =
      reinterpret_cast<decltype(get)>(find_in_openblas("openblas_get_num_threads"));
  decltype(&openblas_set_num_threads) set =
      reinterpret_cast<decltype(set)>(find_in_openblas("openblas_set_num_threads"));
  std::mutex mutex;
  std::vector<int> counts;
  int hosts_count = 1;

  void apply() const { set(counts.empty() ? hosts_count : std::ranges::min(counts)); }
};

ThreadRequests& requests() {
  static ThreadRequests all;
  return all;
}

}  // namespace

void* find_in_openblas(const char* name) {
  static void* const library = open_openblas();
  void* function = os::find_symbol(library, name);
  if (function == nullptr) fail<DeviceError>("linalg: OpenBLAS has no ", name, "; it needs a build with LAPACKE");
  return function;
}

BlasThreads::BlasThreads(int threads) : threads_(threads) {
  ThreadRequests& all = requests();
  const std::scoped_lock lock(all.mutex);
  if (all.counts.empty()) all.hosts_count = all.get();
  all.counts.push_back(threads);
  all.apply();
}

BlasThreads::~BlasThreads() {
  ThreadRequests& all = requests();
  const std::scoped_lock lock(all.mutex);
  all.counts.erase(std::ranges::find(all.counts, threads_));
  all.apply();
}

}  // namespace frit::cpu
