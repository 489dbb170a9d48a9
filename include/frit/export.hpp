#pragma once

#if defined(_WIN32)
#if defined(FRIT_BUILDING)
#define FRIT_API __declspec(dllexport)
#else
#define FRIT_API __declspec(dllimport)
#endif
#else
#define FRIT_API __attribute__((visibility("default")))
#endif
