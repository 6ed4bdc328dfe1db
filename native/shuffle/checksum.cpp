// The checksum is a sum of hashes, so that the order of the rows does not matter.
#include "shuffle/checksum.h"

#include "core/fields.h"
#include "core/singles.h"
#include "core/xxh64.h"

namespace fleetfeed {

namespace {

// Each value is hashed with a salt for its column and index, so that swapping two values shows.
uint64_t salt(uint64_t column, uint64_t index) {
  return column * 0xc2b2ae3d27d4eb4f + (index + 1) * 0x9e3779b97f4a7c15;
}

constexpr uint64_t kMultiplier = 0xbf58476d1ce4e5b9;

uint64_t mix(uint64_t value) {
  const uint64_t product = value * kMultiplier;
  return product ^ product >> 32;
}

[[gnu::noinline]] uint64_t sum_values(const Schema& schema, Row row) {
  uint64_t sum = 0;
  for_each_field(schema, row, [&](uint32_t column, Field field) {
    const Kind kind = schema.columns[column].kind;
    if (kind == kText) {
      sum += xxh64(field.at, field.count, salt(column, -1));
    } else if (field.value_size) {
      // A float counts by its bits, like an id of four bytes. The first value needs no branch.
      sum += mix(field.id(0) + salt(column, 0)) & -uint64_t{field.count > 0};
      for (size_t i = 1; i < field.count; ++i) sum += mix(field.id(i) + salt(column, i));
    } else {
      float floats[kMaxCodedFloats];
      decode_floats(field.at, field.codes, field.count, floats);
      for (size_t i = 0; i < field.count; ++i)
        sum += mix(load<uint32_t>(floats + i) + salt(column, i));
    }
    return true;
  });
  return sum;
}

// The fast path of sum_values, for rows without text whose lengths are all 0 or 1.
class Singles {
 public:
  explicit Singles(const Schema& schema) : schema_(schema), cells_(schema) {
    const uint64_t* counts = schema.single_counts;
    is_usable_ = !counts[kText] && counts[kId] + counts[kFloat] <= 1 << 16;
    if (!is_usable_) return;
    for (uint32_t index : schema.stored_order) {
      const Column& column = schema.columns[index];
      for (uint32_t i = 0; i < std::max(1u, column.width); ++i) {
        salts_[column.kind].push_back(salt(index, i));
      }
    }
  }

  bool takes(Row row) const { return is_usable_ && cells_.can_read(row); }

  uint64_t sum(Row row) const {
    const uint8_t* at = row.data() + row.values_at(schema_);
    const uint64_t width = row.form().id_width(), mask = byte_mask(width);
    FilledCells filled = cells_.filled(row);
    uint64_t sum = 0;
    for (uint64_t salt : salts_[kId]) {
      const uint64_t is_filled = -(filled & 1);
      sum += mix((load<uint64_t>(at) & mask) + salt) & is_filled;
      at += width & is_filled;
      filled >>= 1;
    }
    float floats[kMaxCodedFloats];
    if (row.form().has_float_codes()) {
      decode_floats(at, row.float_codes(schema_), salts_[kFloat].size(), floats);
      at = reinterpret_cast<const uint8_t*>(floats);
    }
    for (uint64_t salt : salts_[kFloat]) {
      sum += mix(load<uint32_t>(at) + salt);
      at += sizeof(float);
    }
    return sum;
  }

 protected:
  const Schema& schema_;
  const Cells cells_;
  std::vector<uint64_t> salts_[2];  // Of the cells, and of the floats.
  bool is_usable_;
};

#ifdef FLEETFEED_AVX2

class Avx2Singles : public Singles {
 public:
  explicit Avx2Singles(const Schema& schema) : Singles(schema) {
    for (Kind kind : {kId, kFloat}) {
      for (size_t i = 0; i < salts_[kind].size(); ++i) {
        Four& four = i % 4 ? fours_[kind].back() : fours_[kind].emplace_back();
        four.products[i % 4] = salts_[kind][i] * kMultiplier;
        four.lanes |= 1 << i % 4;
      }
    }
  }

  [[FLEETFEED_AVX2]] uint64_t sum(Row row) const {
    const uint8_t* at = row.data() + row.values_at(schema_);
    __m256i sums =
        row.form().id_width() > kNarrowId ? sum_ids<true>(row, at) : sum_ids<false>(row, at);
    // Floats without codes are stored as if all had the last code.
    int64_t codes = row.form().has_float_codes() ? row.float_codes(schema_) : -1;
    for (const Four& four : fours_[kFloat]) {
      const __m128i bits = _mm_castps_si128(Avx2FloatCoder::decode_four(at, codes));
      sums = _mm256_add_epi64(sums, mix<false>(_mm256_cvtepu32_epi64(bits), four, four.lanes));
      codes >>= 8;
    }
    const __m128i halves =
        _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return uint64_t(_mm_cvtsi128_si64(halves)) + _mm_extract_epi64(halves, 1);
  }

 private:
  struct alignas(32) Four {
    uint64_t products[4];  // Of their salts and kMultiplier.
    size_t lanes;          // A bit for each that exists.
  };

  struct LaneMasks {
    alignas(32) int64_t by_bits[16][4] = {};

    constexpr LaneMasks() {
      for (int i = 0; i < 64; ++i) by_bits[i / 4][i % 4] = -(i / 4 >> i % 4 & 1);
    }
  };

  // AVX2 multiplies only halves of words. Unless the values are wide, their high halves are zero.
  template <bool kAreWide>
  [[FLEETFEED_AVX2]] static __m256i mix(__m256i values, const Four& four, size_t lanes) {
    static constexpr LaneMasks kMasks;
    const __m256i low = _mm256_set1_epi64x(kMultiplier);
    __m256i cross = _mm256_mul_epu32(values, _mm256_set1_epi64x(kMultiplier >> 32));
    if (kAreWide)
      cross = _mm256_add_epi64(cross, _mm256_mul_epu32(_mm256_srli_epi64(values, 32), low));
    const __m256i product = _mm256_add_epi64(
        _mm256_add_epi64(_mm256_mul_epu32(values, low), load_vector(four.products)),
        _mm256_slli_epi64(cross, 32));
    return _mm256_and_si256(_mm256_xor_si256(product, _mm256_srli_epi64(product, 32)),
                            load_vector(kMasks.by_bits[lanes]));
  }

  template <bool kAreWide>
  [[FLEETFEED_AVX2]] __m256i sum_ids(Row row, const uint8_t*& at) const {
    const IdSpreader& spreader = spreader_of(row.form());
    FilledCells filled = cells_.filled(row);
    __m256i sums = _mm256_setzero_si256();
    for (const Four& four : fours_[kId]) {
      const size_t lanes = filled & four.lanes;
      sums = _mm256_add_epi64(sums, mix<kAreWide>(spreader.next<kAreWide>(at, lanes), four, lanes));
      filled >>= 4;
    }
    return sums;
  }

  std::vector<Four> fours_[2];
};

#endif

template <class FastPath, class NumberAt>
uint64_t sum_rows_with(const Store& store, NumberAt number_at, const VisitRows& visit) {
  constexpr size_t kCachedRows = 64;
  const FastPath singles(*store.schema);
  InterruptPoller poller;
  uint64_t total = 0;
  const PageVector<Row>& rows = store.rows;
  for (size_t first = 0; first < rows.size(); first += kCachedRows) {
    const size_t end = std::min(first + kCachedRows, rows.size());
    // In two loops, the processor overlaps more rows' multiplications.
    uint64_t sums[kCachedRows];
    for (size_t i = first; i < end; ++i) {
      if (i + kPrefetchRows < rows.size()) prefetch_start(rows[i + kPrefetchRows]);
      const Row row = rows[i];
      sums[i - first] = singles.takes(row) ? singles.sum(row) : sum_values(*store.schema, row);
    }
    for (size_t i = first; i < end; ++i)
      total += xxh64(&sums[i - first], sizeof *sums, number_at(i));
    if (visit) visit(rows.data() + first, rows.data() + end);
    poller.advance(end - first);
  }
  return total;
}

#ifdef FLEETFEED_AVX2
template <class NumberAt>
[[FLEETFEED_AVX2, gnu::flatten]] uint64_t sum_rows_avx2(const Store& store, NumberAt number_at,
                                                        const VisitRows& visit) {
  return sum_rows_with<Avx2Singles>(store, number_at, visit);
}
#endif

template <class NumberAt>
uint64_t sum_rows(const Store& store, NumberAt number_at, const VisitRows& visit) {
#ifdef FLEETFEED_AVX2
  if (has_avx2()) return sum_rows_avx2(store, number_at, visit);
#endif
  return sum_rows_with<Singles>(store, number_at, visit);
}

}  // namespace

uint64_t checksum(const Store& store, const PieceStarts& piece_starts, const VisitRows& visit) {
  return sum_rows(
      store, [&](size_t i) { return store.instance_number(store.rows[i], piece_starts); }, visit);
}

uint64_t checksum_in_order(const Store& store, uint64_t first_place) {
  return sum_rows(store, [=](size_t i) { return first_place + i; }, {});
}

}  // namespace fleetfeed
