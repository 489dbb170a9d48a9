#pragma once

#include <cstdio>
#include <frit/frit.hpp>

#ifdef FRIT_HAS_DISTRIBUTED
#include <frit/distributed.hpp>

inline bool is_first_rank() { return frit::distributed::world().rank() == 0; }
#else
inline bool is_first_rank() { return true; }

// Without MPI there is one rank, for which these have nothing to do.
namespace distributed {
inline frit::Device local_device() { return frit::best_device(); }
inline void data_parallel(frit::nn::Module& /*model*/) {}
inline frit::data::DataLoader sharded(frit::data::DataLoader loader) { return loader; }
}  // namespace distributed
#endif

// The other ranks still report errors.
inline void print_on_first_rank_only() {
  if (!is_first_rank() && std::freopen("/dev/null", "w", stdout) == nullptr) std::perror("/dev/null");
}
