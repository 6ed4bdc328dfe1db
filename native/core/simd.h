// Which vector instructions the fast paths may use. Every x86-64 processor has SSE2, and the others
// are chosen at run time, so one build runs on all of them. FLEETFEED_PORTABLE leaves out all, to
// test the code that other processors run.
#pragma once

#if defined(__x86_64__) && !defined(FLEETFEED_PORTABLE)
#define FLEETFEED_SSE2
#define FLEETFEED_AVX2 gnu::target("avx2,bmi,bmi2,popcnt")
#define FLEETFEED_AVX512 gnu::target("avx512f,avx512dq")

#include <immintrin.h>

namespace fleetfeed {

inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }

inline bool has_avx512() {
#ifdef FLEETFEED_SANITIZE
  return false;  // So that one build tests the AVX2 code on any machine.
#else
  return __builtin_cpu_supports("avx512dq");
#endif
}

}  // namespace fleetfeed
#endif
