// Chooses the smallest form of row for an instance, and writes its lengths and values.
#pragma once

#include "core/instance.h"
#include "core/row.h"

namespace fleetfeed {

// The steps of packing. Those that write may use the padding after their output.
struct PortablePacking {
  using Floats = PortableFloatCoder;

  static unsigned form_of(Span<uint32_t> lengths) {
    uint32_t bits = 0, not_one = 0;
    for (uint32_t length : lengths) {
      bits |= length;
      not_one |= length ^ 1;
    }
    return bits > 1 ? byte_width(bits) : not_one ? kLengthsAreBits : kLengthsAreOnes;
  }

  static uint64_t union_of(Span<uint64_t> ids) {
    uint64_t bits = 0;
    for (uint64_t id : ids) bits |= id;
    return bits;
  }

  // Each value is stored whole, and the next one overwrites its unused high bytes.
  template <class T>
  static void write_narrowed(Span<T> values, unsigned width, uint8_t* out) {
#pragma GCC unroll 4
    for (const T* value = values.first; value != values.last; ++value) {
      store(out, *value);
      out += width;
    }
  }

  static void write_ids(Span<uint64_t> ids, unsigned width, uint8_t* out) {
    write_narrowed(ids, width, out);
  }

  static void write_bits(Span<uint32_t> lengths, uint8_t* out) {
    for (size_t first = 0; first < lengths.size(); first += 8) {
      const size_t count = std::min<size_t>(8, lengths.size() - first);
      unsigned bits = 0;
      for (size_t i = 0; i < count; ++i) bits |= lengths.first[first + i] << i;
      *out++ = bits;
    }
  }
};

#ifdef FLEETFEED_AVX2

struct Avx2Packing : PortablePacking {
  using Floats = Avx2FloatCoder;

  [[FLEETFEED_AVX2]] static unsigned form_of(Span<uint32_t> lengths) {
    if (lengths.size() < 8) return PortablePacking::form_of(lengths);
    __m256i any = load_vector(lengths.last - 8), all = any;
    for (const uint32_t* at = lengths.first; at < lengths.last - 8; at += 8) {
      any = _mm256_or_si256(any, load_vector(at));
      all = _mm256_and_si256(all, load_vector(at));
    }
    const uint64_t pair = union_of_lanes(any);
    const uint32_t bits = pair | pair >> 32;
    if (bits > 1) return byte_width(bits);
    return _mm256_testc_si256(all, _mm256_set1_epi32(1)) ? kLengthsAreOnes : kLengthsAreBits;
  }

  [[FLEETFEED_AVX2]] static uint64_t union_of(Span<uint64_t> ids) {
    if (ids.size() <= 4) return PortablePacking::union_of(ids);
    __m256i bits = _mm256_setzero_si256();
    for (size_t i = 0; i < ids.size(); i += kIdsAtOnce) {
      const auto [a, b, c, d] = load_ids(ids.first + i, ids.size() - i);
      bits = _mm256_or_si256(bits, _mm256_or_si256(_mm256_or_si256(a, b), _mm256_or_si256(c, d)));
    }
    return union_of_lanes(bits);
  }

  [[FLEETFEED_AVX2]] static void write_ids(Span<uint64_t> ids, unsigned width, uint8_t* out) {
    static_assert(kIdsAtOnce * sizeof(uint32_t) <= kPadding);
    if (width > sizeof(uint32_t) || ids.size() <= 4) return write_narrowed(ids, width, out);
    for (size_t i = 0; i < ids.size(); i += kIdsAtOnce, out += kIdsAtOnce * width) {
      const auto [a, b, c, d] = load_ids(ids.first + i, ids.size() - i);
      write_eight(a, b, width, out);
      write_eight(c, d, width, out + 8 * width);
    }
  }

  [[FLEETFEED_AVX2]] static void write_bits(Span<uint32_t> lengths, uint8_t* out) {
    for (size_t i = 0; i < lengths.size(); i += 8) {
      const __m256i signs =
          _mm256_slli_epi32(load_vector(lengths.first + i, lengths.size() - i), 31);
      *out++ = _mm256_movemask_ps(_mm256_castsi256_ps(signs));
    }
  }

 private:
  // Rows differ in their number of ids. With long steps, the loops still mostly end alike.
  static constexpr size_t kIdsAtOnce = 16;

  struct Ids {
    __m256i a, b, c, d;
  };

  // Those from `count` on are zero, and their memory is not read.
  [[FLEETFEED_AVX2]] static Ids load_ids(const uint64_t* ids, size_t count) {
    if (count >= kIdsAtOnce) {
      return {load_vector(ids), load_vector(ids + 4), load_vector(ids + 8), load_vector(ids + 12)};
    }
    static constexpr int64_t kMasks[2 * kIdsAtOnce] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                       -1, -1, -1, -1, -1, -1, -1, -1};
    const int64_t* const masks = kMasks + kIdsAtOnce - count;
    const auto* const at = reinterpret_cast<const long long*>(ids);
    return {_mm256_maskload_epi64(at, load_vector(masks)),
            _mm256_maskload_epi64(at + 4, load_vector(masks + 4)),
            _mm256_maskload_epi64(at + 8, load_vector(masks + 8)),
            _mm256_maskload_epi64(at + 12, load_vector(masks + 12))};
  }

  // The ids are below 2^32.
  [[FLEETFEED_AVX2]] static void write_eight(__m256i first, __m256i second, unsigned width,
                                             uint8_t* out) {
    static constexpr int8_t kLowBytes[4][16] = {
        {0, 4, 8, 12},
        {0, 1, 4, 5, 8, 9, 12, 13},
        {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14},
        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
    const __m256 halves =
        _mm256_shuffle_ps(_mm256_castsi256_ps(first), _mm256_castsi256_ps(second), 0x88);
    const __m256i words = _mm256_permute4x64_epi64(_mm256_castps_si256(halves), 0xd8);
    const __m256i bytes = _mm256_shuffle_epi8(
        words, _mm256_broadcastsi128_si256(load<__m128i>(kLowBytes[width - 1])));
    store(out, _mm256_castsi256_si128(bytes));
    store(out + 4 * width, _mm256_extracti128_si256(bytes, 1));
  }

  [[FLEETFEED_AVX2]] static uint64_t union_of_lanes(__m256i lanes) {
    const __m128i two =
        _mm_or_si128(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    return _mm_cvtsi128_si64(_mm_or_si128(two, _mm_unpackhi_epi64(two, two)));
  }
};

#endif

// begin_row(size, form) writes the header of a row with that many more bytes, and returns their
// address.
template <class Steps, class BeginRow>
void pack_with(const Schema& schema, const Instance& instance, BeginRow begin_row) {
  const unsigned length_form = Steps::form_of(instance.lengths);
  const unsigned id_width = byte_width(Steps::union_of(instance.ids) | 1);
  const size_t floats = instance.floats.size();
  size_t float_bytes = floats * sizeof(float);
  bool has_codes = false;
  CodedFloats coded;
  coded.codes = 0;
  if (schema.has_codable_floats) Steps::Floats::encode(instance.floats.first, floats, coded);
  // Rows of decimals skip this, so that their size does not wait for their codes.
  if (coded.codes != schema.codes_mask) {
    const size_t size = coded_size(coded.codes);
    has_codes = bytes_of_codes(floats) + size < float_bytes;
    if (has_codes) float_bytes = size;
  }
  const RowForm form(id_width, length_form, has_codes);
  const FormSizes& sizes = schema.form_sizes[form.byte];
  const size_t id_bytes = instance.ids.size() * id_width;
  uint8_t* out = begin_row(sizes.values_at + id_bytes + float_bytes + instance.text.size(), form);

  if (length_form == kLengthsAreBits) {
    Steps::write_bits(instance.lengths, out);
  } else if (length_form != kLengthsAreOnes) {
    Steps::write_narrowed(instance.lengths, length_form, out);
  }
  store(out + sizes.codes_at, coded.codes);
  out += sizes.values_at;
  if (id_width == sizeof(uint64_t)) {
    append(out, instance.ids.first, id_bytes);
  } else {
    Steps::write_ids(instance.ids, id_width, out);
  }
  out += id_bytes;
  if (has_codes) {
    Steps::Floats::write(coded, floats, out);
  } else {
    append(out, instance.floats.first, float_bytes);
  }
  append(out + float_bytes, instance.text.first, instance.text.size());
}

#ifdef FLEETFEED_AVX2
template <class BeginRow>
[[FLEETFEED_AVX2, gnu::flatten]] void pack_with_avx2(const Schema& schema, const Instance& instance,
                                                     BeginRow begin_row) {
  pack_with<Avx2Packing>(schema, instance, begin_row);
}
#endif

template <class BeginRow>
void pack_row(const Schema& schema, const Instance& instance, BeginRow begin_row) {
#ifdef FLEETFEED_AVX2
  if (has_avx2()) return pack_with_avx2(schema, instance, begin_row);
#endif
  pack_with<PortablePacking>(schema, instance, begin_row);
}

}  // namespace fleetfeed
