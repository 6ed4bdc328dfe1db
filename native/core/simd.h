// Code for AVX2 is chosen at run time, so that one build runs on every x86-64 processor.
#pragma once

#if defined(__x86_64__) && defined(__SSE2__)
#define FLEETFEED_AVX2 gnu::target("avx2,bmi,bmi2,popcnt")

#include <immintrin.h>

namespace fleetfeed {

inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }

}  // namespace fleetfeed
#endif
