// Packs a row together with the values of a join's entry. It copies each kind of value in one run,
// which is several times as fast as taking both apart for `RowWriter::write`.
#pragma once

#include "core/writer.h"

namespace fleetfeed {

// Where a row's values of each kind lie.
struct ValueRuns {
  Field ids, floats;
  const uint8_t* text;
};

class RunFinder {
 public:
  explicit RunFinder(const Schema& schema) : schema_(schema) {
    for (const Column& column : schema.columns) {
      dense_[column.kind] += column.width;
      if (column.ragged()) ragged_[column.kind].push_back(column.ragged_index);
    }
  }

  [[gnu::always_inline]] ValueRuns runs_of(Row row) const {
    const Field ids{row.data() + row.values_at(schema_), count(row, kId), row.form().id_width()};
    Field floats{ids.at + ids.size(), count(row, kFloat), sizeof(float)};
    if (row.form().has_float_codes())
      floats.value_size = 0, floats.codes = row.float_codes(schema_);
    return {ids, floats, floats.at + floats.size()};
  }

 private:
  [[gnu::always_inline]] uint32_t count(Row row, Kind kind) const {
    uint32_t total = dense_[kind];
    if (ragged_[kind].empty()) return total;
    if (schema_.has_id_bitmap && row.form().has_singles()) {
      return total + count_ones(row.id_bitmap(schema_));
    }
    const Lengths lengths = row.lengths();
    for (const uint32_t index : ragged_[kind]) total += lengths[index];
    return total;
  }

  const Schema& schema_;
  uint32_t dense_[3] = {};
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
        adds_floats_(entries.single_counts[kFloat] != 0) {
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

  [[gnu::always_inline]] void write(Row row, Row entry) {
    const ValueRuns a = left_.runs_of(row), b = right_.runs_of(entry);
    const size_t text_a = row.data() + row.size() - a.text;
    const size_t text_b = entry.data() + entry.size() - entry.lengths()[right_ragged_] - b.text;
    const unsigned width = std::max(a.ids.value_size, b.ids.value_size);

    // Without new floats, the old ones stay as they are.
    FloatCodes codes = a.floats.codes;
    bool has_codes = row.form().has_float_codes();
    size_t float_bytes = a.floats.size();
    if (adds_floats_) {
      float_bytes = (size_t{a.floats.count} + b.floats.count) * sizeof(float);
      has_codes = schema_.has_codable_floats && gains_by_codes(a.floats, b.floats);
      if (has_codes) codes = coded_.codes, float_bytes = coded_size(codes);
    }

    const RowForm form(width, length_form(row, entry), has_codes);
    const FormSizes& sizes = schema_.form_sizes[form.byte];
    const size_t id_bytes = (size_t{a.ids.count} + b.ids.count) * width;
    uint8_t* out =
        writer_.begin_row(sizes.values_at + id_bytes + float_bytes + text_a + text_b, form);
    if (form.length_form() != kLengthsAreOnes) write_lengths(row, entry, form, out);
    store(out + sizes.codes_at, codes);
    out = write_ids(b.ids, width, write_ids(a.ids, width, out + sizes.values_at));
    if (!adds_floats_) {
      copy(a.floats.at, float_bytes, out);
    } else if (has_codes) {
      PortableFloatCoder::write(coded_, a.floats.count + b.floats.count, out);
    } else {
      write_floats(b.floats, write_floats(a.floats, out));
    }
    copy(b.text, text_b, copy(a.text, text_a, out + float_bytes));
  }

 private:
  // Like the other steps, it uses the padding on both sides, and returns where its output ends.
  static uint8_t* copy(const uint8_t* from, size_t size, uint8_t* out) {
    constexpr size_t kShort = 32;
    if (size > kShort) return append(out, from, size);
    std::memcpy(out, from, kShort);
    return out + size;
  }

  static uint8_t* write_ids(Field ids, unsigned width, uint8_t* out) {
    constexpr size_t kFew = 8;  // Their loop costs less than a branch that may be a surprise.
    if (ids.count > kFew && ids.value_size == width) return copy(ids.at, ids.size(), out);
    const uint64_t mask = ~uint64_t{0} >> (64 - 8 * ids.value_size);
    for (size_t i = 0; i < ids.count; ++i, ids.at += ids.value_size, out += width) {
      store(out, load<uint64_t>(ids.at) & mask);
    }
    return out;
  }

  static uint8_t* write_floats(Field floats, uint8_t* out) {
    if (floats.value_size) return copy(floats.at, floats.size(), out);
    float decoded[kMaxCodedFloats];
    decode_floats(floats.at, floats.codes, floats.count, decoded);
    return append(out, decoded, floats.count * sizeof(float));
  }

  bool gains_by_codes(Field a, Field b) {
    const size_t count = a.count + b.count;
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

  unsigned length_form(Row row, Row entry) const {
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
  const bool adds_floats_;
  CodedFloats coded_;
};

}  // namespace fleetfeed
