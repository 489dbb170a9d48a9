#pragma once

#include "frit/export.hpp"

#if !defined(_WIN32)
#define FRIT_ONNX_API FRIT_API
#elif defined(FRIT_BUILDING_ONNX)
#define FRIT_ONNX_API __declspec(dllexport)
#else
#define FRIT_ONNX_API __declspec(dllimport)
#endif
