// Counts are floats to a model, but most are small whole numbers. So a row may give each of its
// floats a code of two bits, which says how it is stored:
//
//   0  no byte     it is +0.0
//   1  one byte    a whole number below 2^8
//   2  two bytes   a whole number below 2^16
//   3  four bytes  any other float, bit for bit
#pragma once

#include "core/bytes.h"
#include "core/simd.h"

namespace fleetfeed {

using FloatCodes = uint64_t;  // The first float's code is in the lowest bits.
// Fewer floats would save too little to be worth the time.
constexpr size_t kMinCodedFloats = 4, kMaxCodedFloats = 32;
constexpr unsigned kRawFloatCode = 3;

constexpr unsigned size_of_code(unsigned code) { return code + (code == kRawFloatCode); }

// The bytes of all the floats that have these codes.
constexpr size_t coded_size(FloatCodes codes) {
  constexpr uint64_t kNibbles = 0x1111111111111111, kBytes = 0x0101010101010101;
  const uint64_t threes = codes & codes >> 1;
  const uint64_t pairs = (codes & 3 * kNibbles) + (codes >> 2 & 3 * kNibbles) +
                         (threes & kNibbles) + (threes >> 2 & kNibbles);
  return ((pairs & 15 * kBytes) + (pairs >> 4 & 15 * kBytes)) * kBytes >> 56;
}

// The bits of the float that is stored there.
inline uint32_t decode_float(const uint8_t* at, unsigned code) {
  const uint32_t word = load<uint32_t>(at);
  const float whole = word & byte_mask(code);
  return code == kRawFloatCode ? word : load<uint32_t>(&whole);
}

// Floats on their way into a row.
struct CodedFloats {
  FloatCodes codes;
  uint32_t words[kMaxCodedFloats];  // What is stored of each is in its low bytes.
};

struct PortableFloatCoder {
  static void encode(const float* values, size_t count, CodedFloats& coded) {
    coded.codes = 0;
    for (size_t i = 0; i < count; ++i) {
      const uint32_t bits = load<uint32_t>(values + i);
      // Negative floats and NaNs have greater bits than 65536 has.
      const uint32_t whole = bits < 0x47800000 ? int32_t(values[i]) : 0;
      const float restored = whole;
      const bool is_exact = load<uint32_t>(&restored) == bits;
      coded.words[i] = is_exact ? whole : bits;
      coded.codes |= FloatCodes(is_exact ? (whole > 0) + (whole > 255) : kRawFloatCode) << 2 * i;
    }
  }

  // Writes into the padding after the floats.
  static void write(const CodedFloats& coded, size_t count, uint8_t* out) {
    for (size_t i = 0; i < count; ++i) {
      store(out, coded.words[i]);
      out += size_of_code(coded.codes >> 2 * i & 3);
    }
  }

  // Returns where the stored floats end. `out` needs room for a multiple of four.
  static const uint8_t* decode(const uint8_t* at, FloatCodes codes, size_t count, float* out) {
    for (size_t i = 0; i < count; ++i, codes >>= 2) {
      store(out + i, decode_float(at, codes & 3));
      at += size_of_code(codes & 3);
    }
    return at;
  }
};

#ifdef FLEETFEED_AVX2

// By the codes of four floats: the shuffles from their words to their stored bytes, and back.
struct FloatShuffles {
  alignas(16) int8_t narrow[256][16] = {}, widen[256][16] = {};
  uint8_t sizes[256] = {};

  constexpr FloatShuffles() {
    for (unsigned codes = 0; codes < 256; ++codes) {
      for (unsigned byte = 0; byte < 16; ++byte) {
        const bool is_stored = byte % 4 < size_of_code(codes >> byte / 4 * 2 & 3);
        widen[codes][byte] = is_stored ? sizes[codes] : -1;
        if (is_stored) narrow[codes][sizes[codes]++] = byte;
      }
    }
  }
};
inline constexpr FloatShuffles kFloatShuffles;

struct Avx2FloatCoder {
  [[FLEETFEED_AVX2]] static void encode(const float* values, size_t count, CodedFloats& coded) {
    FloatCodes codes = 0;
    for (size_t i = 0; i < count; i += 8) {
      const __m256i bits = load_vector(values + i, count - i);
      const __m256i whole = _mm256_and_si256(_mm256_cvttps_epi32(_mm256_castsi256_ps(bits)),
                                             _mm256_set1_epi32(0xffff));
      const __m256i is_exact =
          _mm256_cmpeq_epi32(_mm256_castps_si256(_mm256_cvtepi32_ps(whole)), bits);
      store_vector(coded.words + i, _mm256_blendv_epi8(bits, whole, is_exact));
      const __m256i is_wide = _mm256_cmpgt_epi32(whole, _mm256_set1_epi32(255));
      const __m256i is_byte =
          _mm256_xor_si256(_mm256_cmpgt_epi32(whole, _mm256_setzero_si256()), is_wide);
      // The halves of each lane are the two bits of its code, inverted.
      const __m256i halves =
          _mm256_andnot_si256(_mm256_blend_epi16(is_byte, is_wide, 0xaa), is_exact);
      const unsigned inverted = _mm_movemask_epi8(
          _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
      codes |= FloatCodes{inverted ^ 0xffff} << 2 * i;
    }
    coded.codes = codes;
  }

  [[FLEETFEED_AVX2]] static void write(const CodedFloats& coded, size_t count, uint8_t* out) {
    FloatCodes codes = coded.codes;
    for (size_t i = 0; i < count; i += 4, codes >>= 8) {
      store(out, _mm_shuffle_epi8(load<__m128i>(coded.words + i),
                                  load<__m128i>(kFloatShuffles.narrow[uint8_t(codes)])));
      out += kFloatShuffles.sizes[uint8_t(codes)];
    }
  }

  // Returns four floats, and moves `at` past them.
  [[FLEETFEED_AVX2]] static __m128 decode_four(const uint8_t*& at, FloatCodes codes) {
    codes &= 255;
    const __m128i shuffle = load<__m128i>(kFloatShuffles.widen[codes]);
    const __m128i words = _mm_shuffle_epi8(load<__m128i>(at), shuffle);
    at += kFloatShuffles.sizes[codes];
    // The shuffle is negative in the lanes whose last byte is not stored.
    return _mm_blendv_ps(_mm_castsi128_ps(words), _mm_cvtepi32_ps(words),
                         _mm_castsi128_ps(shuffle));
  }

  [[FLEETFEED_AVX2]] static const uint8_t* decode(const uint8_t* at, FloatCodes codes, size_t count,
                                                  float* out) {
    for (size_t i = 0; i < count; i += 4, codes >>= 8) store(out + i, decode_four(at, codes));
    return at;
  }
};

#endif

inline const uint8_t* decode_floats(const uint8_t* at, FloatCodes codes, size_t count, float* out) {
#ifdef FLEETFEED_AVX2
  if (has_avx2()) return Avx2FloatCoder::decode(at, codes, count, out);
#endif
  return PortableFloatCoder::decode(at, codes, count, out);
}

}  // namespace fleetfeed
