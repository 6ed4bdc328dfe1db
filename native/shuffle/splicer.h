// Packs a row together with the values of a join's entry. It copies each kind of value in one run,
// which is several times as fast as taking both apart for `RowWriter::write`.
#pragma once

#include "core/writer.h"

namespace fleetfeed {

// Where a row's values of each kind lie. These are plain words, which stay in registers.
struct ValueRuns {
  const uint8_t *ids, *floats, *text;
  size_t id_count, id_width, float_count;
  bool has_codes;
  FloatCodes codes;
};

class RunFinder {
 public:
  explicit RunFinder(const Schema& schema) : schema_(schema) {
    for (const Column& column : schema.columns) {
      dense_[column.kind] += column.width;
      if (column.ragged()) ragged_[column.kind].push_back(column.ragged_index);
    }
  }

  // Whether every row has as many ids and floats, and no codes.
  bool is_plain() const {
    return ragged_[kId].empty() && ragged_[kFloat].empty() && !schema_.has_codable_floats;
  }

  template <bool kIsPlain>
  [[gnu::always_inline]] ValueRuns runs_of(Row row) const {
    const size_t width = row.form().id_width();
    const size_t id_count = kIsPlain ? dense_[kId] : count(row, kId);
    const size_t float_count = kIsPlain ? dense_[kFloat] : count(row, kFloat);
    const uint8_t* const ids = row.data() + row.values_at(schema_);
    const uint8_t* const floats = ids + id_count * width;
    const bool has_codes = !kIsPlain && row.form().has_float_codes();
    const FloatCodes codes = has_codes ? row.float_codes(schema_) : 0;
    const size_t float_bytes = has_codes ? coded_size(codes) : float_count * sizeof(float);
    return {ids, floats, floats + float_bytes, id_count, width, float_count, has_codes, codes};
  }

 private:
  size_t count(Row row, Kind kind) const {
    size_t total = dense_[kind];
    if (ragged_[kind].empty()) return total;
    if (schema_.has_id_bitmap && row.form().has_singles()) {
      return total + count_ones(row.id_bitmap(schema_));
    }
    const Lengths lengths = row.lengths();
    for (const uint32_t index : ragged_[kind]) total += lengths[index];
    return total;
  }

  const Schema& schema_;
  size_t dense_[3] = {};
  std::vector<uint32_t> ragged_[3];
};

// The writer's columns are those of the left rows, and then those of the entries but for the key.
class Splicer {
 public:
  Splicer(const Schema& left, const Schema& entries, RowWriter& writer)
      : writer_(writer),
        schema_(writer.schema()),
        left_(left),
        right_(entries),
        left_ragged_(left.ragged_count),
        right_ragged_(entries.ragged_count - 1),
        adds_floats_(entries.single_counts[kFloat] != 0),
        adds_text_(entries.single_counts[kText] > 1) {
    std::vector<Column> both = left.columns;
    both.insert(both.end(), entries.columns.begin(), entries.columns.end() - 1);
    const auto are_alike = [](const Column& a, const Column& b) {
      return a.kind == b.kind && a.width == b.width && a.unit == b.unit;
    };
    const std::vector<Column>& wanted = schema_.columns;
    if (!std::equal(both.begin(), both.end(), wanted.begin(), wanted.end(), are_alike)) {
      throw std::invalid_argument("the columns do not add up");
    }
  }

  // Stops once the writer has more than `room` bytes, and returns how many rows it wrote.
  size_t write(const Row* rows, const Row* entries, const uint64_t* numbers, size_t count,
               size_t room) {
    const bool is_plain =
        left_.is_plain() && right_.is_plain() && !schema_.has_codable_floats && !right_ragged_;
    return is_plain ? write<true>(rows, entries, numbers, count, room)
                    : write<false>(rows, entries, numbers, count, room);
  }

 private:
  // For plain rows, to which only dense numbers are added, the compiler leaves out most steps.
  template <bool kIsPlain>
  [[gnu::noinline]] size_t write(const Row* rows, const Row* entries, const uint64_t* numbers,
                                 size_t count, size_t room) {
    size_t i = 0;
    for (; i < count && writer_.written().storage.bytes <= room; ++i) {
      writer_.next_number = numbers[i];
      write<kIsPlain>(rows[i], entries[i]);
    }
    return i;
  }

  template <bool kIsPlain>
  [[gnu::always_inline]] void write(Row row, Row entry) {
    const ValueRuns a = left_.runs_of<kIsPlain>(row), b = right_.runs_of<kIsPlain>(entry);
    const size_t text_a = row.data() + row.size() - a.text;
    const size_t text_b = !kIsPlain && adds_text_ ? entry.data() + entry.size() -
                                                        entry.lengths()[right_ragged_] - b.text
                                                  : 0;
    const size_t width = std::max(a.id_width, b.id_width), floats = a.float_count + b.float_count;

    // Without new floats, the old ones stay as they are.
    FloatCodes codes = a.codes;
    bool has_codes = a.has_codes;
    size_t float_bytes = a.text - a.floats;
    const bool keeps_floats = !kIsPlain && !adds_floats_;
    if (!keeps_floats) {
      has_codes = !kIsPlain && schema_.has_codable_floats && gains_by_codes(a, b);
      codes = coded_.codes;
      float_bytes = has_codes ? coded_size(codes) : floats * sizeof(float);
    }

    const RowForm form(width, kIsPlain ? row.form().length_form() : length_form(row, entry),
                       has_codes);
    const FormSizes& sizes = schema_.form_sizes[form.byte];
    const size_t codes_at = sizes.codes_at, values_at = sizes.values_at;
    const size_t id_bytes = (a.id_count + b.id_count) * width;
    uint8_t* out = writer_.begin_row(values_at + id_bytes + float_bytes + text_a + text_b, form);
    if (form.length_form() != kLengthsAreOnes) write_lengths(row, entry, form, out);
    if (has_codes) store(out + codes_at, codes);
    out = write_ids(b, width, write_ids(a, width, out + values_at));
    if (keeps_floats) {
      copy(a.floats, float_bytes, out);
    } else if (has_codes) {
      PortableFloatCoder::write(coded_, floats, out);
    } else {
      write_floats(b, write_floats(a, out));
    }
    if (text_a + text_b) copy(b.text, text_b, copy(a.text, text_a, out + float_bytes));
  }

  // Like the other steps, it uses the padding on both sides, and returns where its output ends.
  static uint8_t* copy(const uint8_t* from, size_t size, uint8_t* out) {
    constexpr size_t kVector = 16;
    if (size > 2 * kVector) return append(out, from, size);
    std::memcpy(out, from, kVector);
    if (size > kVector) std::memcpy(out + kVector, from + kVector, kVector);
    return out + size;
  }

  [[gnu::always_inline]] static uint8_t* write_ids(const ValueRuns& runs, size_t width,
                                                   uint8_t* out) {
    if (runs.id_width == width) return copy(runs.ids, runs.floats - runs.ids, out);
    const uint64_t mask = byte_mask(runs.id_width);
    for (const uint8_t* at = runs.ids; at != runs.floats; at += runs.id_width, out += width) {
      store(out, load<uint64_t>(at) & mask);
    }
    return out;
  }

  [[gnu::always_inline]] static uint8_t* write_floats(const ValueRuns& runs, uint8_t* out) {
    const size_t size = runs.float_count * sizeof(float);
    if (!runs.has_codes) return copy(runs.floats, size, out);
    float decoded[kMaxCodedFloats];
    decode_floats(runs.floats, runs.codes, runs.float_count, decoded);
    return append(out, decoded, size);
  }

  [[gnu::always_inline]] bool gains_by_codes(const ValueRuns& a, const ValueRuns& b) {
    const size_t count = a.float_count + b.float_count;
    float values[kMaxCodedFloats + kPadding / sizeof(float)];
    write_floats(b, write_floats(a, reinterpret_cast<uint8_t*>(values)));
    encode(values, count);
    return bytes_of_codes(count) + coded_size(coded_.codes) < count * sizeof(float);
  }

  void encode(const float* values, size_t count) {
#ifdef FLEETFEED_AVX2
    if (has_avx2()) return Avx2FloatCoder::encode(values, count, coded_);
#endif
    PortableFloatCoder::encode(values, count, coded_);
  }

  [[gnu::always_inline]] unsigned length_form(Row row, Row entry) const {
    const unsigned own = row.form().length_form();
    if (right_ragged_ == 0) return own;
    uint32_t bits = 0, not_one = own;
    const Lengths lengths = entry.lengths();
    for (size_t i = 0; i < right_ragged_; ++i) bits |= lengths[i], not_one |= lengths[i] ^ 1;
    if (!row.form().has_singles()) return std::max(own, byte_width(bits));
    return bits > 1 ? byte_width(bits) : not_one ? kLengthsAreBits : kLengthsAreOnes;
  }

  void write_lengths(Row row, Row entry, RowForm form, uint8_t* out) const {
    const unsigned bits = form.bits_per_length();
    const auto put = [&](size_t index, uint32_t length) {
      if (bits > 1) return store(out + index * (bits / 8), length);
      out[index / 8] = (out[index / 8] & ((1u << index % 8) - 1)) | length << index % 8;
    };
    const Lengths own = row.lengths(), added = entry.lengths();
    if (row.form().length_form() == form.length_form()) {
      copy(row.data() + row.lengths_at(), form.bytes_of_lengths(left_ragged_), out);
    } else {
      for (size_t i = 0; i < left_ragged_; ++i) put(i, own[i]);
    }
    for (size_t i = 0; i < right_ragged_; ++i) put(left_ragged_ + i, added[i]);
  }

  RowWriter& writer_;
  const Schema& schema_;
  const RunFinder left_, right_;
  const uint32_t left_ragged_, right_ragged_;
  const bool adds_floats_, adds_text_;
  CodedFloats coded_{};
};

}  // namespace fleetfeed
