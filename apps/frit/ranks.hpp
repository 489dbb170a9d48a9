#pragma once

#include <frit/nn/module.hpp>

// This process's place in a job of mpirun.
struct Rank {
  int number = 0;
  frit::Device device;
  void (*parallelize)(frit::nn::Module&) = nullptr;
};

// The one function of the module frit_mpi. Only that links MPI, so that the program starts on machines without it.
extern "C" FRIT_API void frit_join_job(Rank& rank);
