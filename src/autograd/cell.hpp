#pragma once

#include <vector>

#include "frit/parameter.hpp"

namespace frit::detail {

struct CellAccess {
  static const std::shared_ptr<Tensor>& cell(const Parameter& parameter) { return parameter.cell_; }
};

}  // namespace frit::detail

namespace frit::autograd {

struct CellWrite {
  Parameter cell;
  Tensor value;
};

// The cells' values at one moment.
std::vector<Tensor> read_cells(const std::vector<Parameter>& cells);

// Swaps each value with its cell's, all at one moment. The cells keep their gradients.
void exchange_cells(std::vector<CellWrite>& writes);

}  // namespace frit::autograd
