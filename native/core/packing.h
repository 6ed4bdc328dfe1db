// Chooses the smallest form of row for an instance, and writes its lengths and values.
#pragma once

#include "core/instance.h"
#include "core/row.h"

namespace fleetfeed {

// The steps of packing. Those that write may use the padding after their output.
struct PortablePacking {
  using Floats = PortableFloatCoder;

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

  [[FLEETFEED_AVX2]] static void write_bits(Span<uint32_t> lengths, uint8_t* out) {
    for (size_t i = 0; i < lengths.size(); i += 8) {
      const __m256i signs =
          _mm256_slli_epi32(load_lanes(lengths.first + i, lengths.size() - i), 31);
      *out++ = _mm256_movemask_ps(_mm256_castsi256_ps(signs));
    }
  }
};

#endif

// begin_row(size, form) writes the header of a row with that many more bytes, and returns their
// address.
template <class Steps, class BeginRow>
void pack_with(const Schema& schema, const Instance& instance, BeginRow begin_row) {
  uint32_t length_bits = 0, not_one = 0;
  for (uint32_t length : instance.lengths) {
    length_bits |= length;
    not_one |= length ^ 1;
  }
  const unsigned length_form = length_bits > 1 ? byte_width(length_bits)
                               : not_one       ? kLengthsAreBits
                                               : kLengthsAreOnes;
  const unsigned id_width = byte_width(Steps::union_of(instance.ids) | 1);
  const size_t floats = instance.floats.size();
  size_t code_bytes = 0, float_bytes = floats * sizeof(float);
  CodedFloats coded;
  coded.codes = 0;
  if (schema.has_codable_floats) {
    Steps::Floats::encode(instance.floats.first, floats, coded);
    if (const size_t size = coded_size(coded.codes); bytes_of_codes(floats) + size < float_bytes) {
      code_bytes = bytes_of_codes(floats);
      float_bytes = size;
    }
  }
  const RowForm form(id_width, length_form, code_bytes != 0);
  const size_t length_bytes = form.bytes_of_lengths(instance.lengths.size());
  const size_t id_bytes = instance.ids.size() * id_width;
  uint8_t* out =
      begin_row(length_bytes + code_bytes + id_bytes + float_bytes + instance.text.size(), form);

  if (length_bits > 1) {
    Steps::write_narrowed(instance.lengths, length_form, out);
  } else {
    Steps::write_bits(instance.lengths, out);
  }
  out += length_bytes;
  store(out, coded.codes);
  out += code_bytes;
  if (id_width == sizeof(uint64_t)) {
    append(out, instance.ids.first, id_bytes);
  } else {
    Steps::write_ids(instance.ids, id_width, out);
  }
  out += id_bytes;
  if (code_bytes) {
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
