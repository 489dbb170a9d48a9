#pragma once

#include <cstdio>
#include <frit/distributed.hpp>

inline bool is_first_rank() { return frit::distributed::world().rank() == 0; }

// The other ranks still report errors.
inline void print_on_first_rank_only() {
  if (!is_first_rank() && std::freopen("/dev/null", "w", stdout) == nullptr) std::perror("/dev/null");
}
