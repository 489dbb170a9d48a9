#pragma once

#include "frit/export.hpp"

#if !defined(_WIN32)
#define FRIT_DISTRIBUTED_API FRIT_API
#elif defined(FRIT_BUILDING_DISTRIBUTED)
#define FRIT_DISTRIBUTED_API __declspec(dllexport)
#else
#define FRIT_DISTRIBUTED_API __declspec(dllimport)
#endif
