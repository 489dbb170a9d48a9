#pragma once

// Training on several processes, under mpirun or Slurm. Link frit::distributed.
#include "frit/distributed/checkpoint.hpp"
#include "frit/distributed/collectives.hpp"
#include "frit/distributed/data_parallel.hpp"
#include "frit/distributed/group.hpp"
#include "frit/distributed/pipeline.hpp"
#include "frit/distributed/tensor_parallel.hpp"
