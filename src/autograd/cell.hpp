#pragma once

#include <vector>

#include "frit/parameter.hpp"

namespace frit::detail {

struct CellAccess {
  static const std::shared_ptr<Tensor>& cell(const Parameter& parameter) { return parameter.cell_; }
  static Parameter parameter(std::shared_ptr<Tensor> cell) {
    Parameter result;
    result.cell_ = std::move(cell);
    return result;
  }
};

}  // namespace frit::detail

namespace frit::autograd {

struct CellWrite {
  Parameter cell;
  Tensor value;
};

// A value fit to be kept as state: detached, converted, and independent of borrowed or mapped memory.
Tensor own_value(const Tensor& value, DType dtype, Device device);

// The cells' values at one moment.
std::vector<Tensor> read_cells(const std::vector<Parameter>& cells);

// Swaps each value with its cell's, all at one moment. The cells keep their gradients.
void exchange_cells(std::vector<CellWrite>& writes);

}  // namespace frit::autograd
