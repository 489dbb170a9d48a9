#pragma once

// Models in the ONNX format. This is a component of its own: link the CMake target `frit::onnx`.
#include "frit/onnx/export.hpp"
#include "frit/onnx/model.hpp"
