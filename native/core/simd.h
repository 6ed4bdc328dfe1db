// Which vector instructions the fast paths may use. Every x86-64 processor has SSE2, and AVX2 is
// chosen at run time, so one build runs on all of them. FLEETFEED_PORTABLE leaves out both, to test
// the code that other processors run.
#pragma once

#if defined(__x86_64__) && !defined(FLEETFEED_PORTABLE)
#define FLEETFEED_SSE2
#define FLEETFEED_AVX2 gnu::target("avx2,bmi,bmi2,popcnt")

#include <immintrin.h>

namespace fleetfeed {

inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }

}  // namespace fleetfeed
#endif
