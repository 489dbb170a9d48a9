#include "ranks.hpp"

#include <frit/distributed.hpp>

void frit_join_job(Rank& rank) {
  namespace distributed = frit::distributed;
  rank = {distributed::world().rank(), distributed::local_device(),
          [](frit::nn::Module& trained) { distributed::data_parallel(trained); }};
}
