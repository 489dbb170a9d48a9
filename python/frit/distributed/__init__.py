"""Training on several processes, under mpirun or Slurm. Without a launcher the world has one rank."""

from ._checkpoint import *
from ._collectives import *
from ._data_parallel import *
from ._group import *
from ._pipeline import *
from ._tensor_parallel import *
