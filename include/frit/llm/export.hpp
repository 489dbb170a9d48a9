#pragma once

#include "frit/export.hpp"

#if !defined(_WIN32)
#define FRIT_LLM_API FRIT_API
#elif defined(FRIT_BUILDING_LLM)
#define FRIT_LLM_API __declspec(dllexport)
#else
#define FRIT_LLM_API __declspec(dllimport)
#endif
