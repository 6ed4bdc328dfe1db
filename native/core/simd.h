// Which vector instructions the fast paths may use. Every x86-64 processor has SSE2, and the others
// are chosen at run time, so one build runs on all of them. FLEETFEED_PORTABLE leaves out all, to
// test the code that other processors run.
#pragma once

#if defined(__x86_64__) && !defined(FLEETFEED_PORTABLE)
#define FLEETFEED_SSE2
#define FLEETFEED_AVX2 gnu::target("avx2,bmi,bmi2,lzcnt,popcnt")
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

[[FLEETFEED_AVX2]] inline __m256i load_vector(const void* source) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(source));
}

[[FLEETFEED_AVX2]] inline void store_vector(void* target, __m256i vector) {
  _mm256_storeu_si256(static_cast<__m256i*>(target), vector);
}

// Eight lanes of four bytes. Those from `count` on are zero, and their memory is not read.
[[FLEETFEED_AVX2]] inline __m256i load_vector(const void* source, size_t count) {
  if (count >= 8) return load_vector(source);
  const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_maskload_epi32(static_cast<const int*>(source),
                               _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
}

}  // namespace fleetfeed
#endif
