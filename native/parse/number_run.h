// The fast path for neighbouring cells that each hold one number or none. It reports no errors, but
// declines whatever else a cell holds, which is then left to a CellParser.
#pragma once

#include "parse/plain_line.h"
#include "parse/short_numbers.h"
#include "parse/target.h"

#ifdef FLEETFEED_AVX2
namespace fleetfeed {

// Slots that follow each other, as do their cells, which are all read in the same way.
class NumberRun {
 public:
  // By column, the index of its cell or else -1, and whether its ids are hexadecimal.
  using Sources = std::vector<std::pair<int32_t, bool>>;

  // Slots that suit no run are left out. So are short runs, unless a few of them let runs take all
  // slots, which saves cutting the line into cells.
  static std::vector<NumberRun> of(const std::vector<Target>& targets, const Sources& sources) {
    std::vector<NumberRun> runs;
    for (const Target& target : targets) {
      if (!suits(target, sources)) continue;
      const NumberRun next(target, sources[target.first_column]);
      if (runs.empty() || !runs.back().goes_on_with(next)) runs.push_back(next);
      runs.back().add_slot(target);
    }
    if (slots_in(runs) == targets.size() && sources.size() >= kFewestLanes * runs.size())
      return runs;
    const auto is_short = [](const NumberRun& run) { return run.cell_count_ < kFewestLanes; };
    runs.erase(std::remove_if(runs.begin(), runs.end(), is_short), runs.end());
    return runs;
  }

  static size_t slots_in(const std::vector<NumberRun>& runs) {
    size_t count = 0;
    for (const NumberRun& run : runs) count += run.slot_count_;
    return count;
  }

  size_t first_slot() const { return first_slot_; }
  size_t slot_count() const { return slot_count_; }

  // Adds all of the slots' values, or nothing. The line must have their cells.
  [[FLEETFEED_AVX2]] bool try_add(const PlainLine& line, InstanceBuffer& instance) {
    // Where one line after another has lists, say, only a few are still tried.
    if (++tries_since_success_ > 4 && tries_since_success_ % 64) return false;
    const bool is_added =
        notation_ == kReal    ? try_add<kReal>(line, instance.floats, instance.lengths)
        : notation_ == kHexId ? try_add<kHexId>(line, instance.ids, instance.lengths)
                              : try_add<kDecimalId>(line, instance.ids, instance.lengths);
    if (is_added) tries_since_success_ = 0;
    return is_added;
  }

 private:
  enum Notation { kDecimalId, kHexId, kReal };

  static constexpr size_t kLanes = ShortNumbers::kCells;
  static constexpr size_t kFewestLanes = 3;  // Fewer cells are faster one by one.

  // The cells that are converted at once. A lane of a mask is 0 or -1.
  struct Group {
    size_t size = 0;
    std::optional<uint64_t> defaults[kLanes];  // The bits of an id or a float.
    int32_t short_defaults[kLanes] = {};       // Those that a lane can hold.
    int32_t is_used[kLanes] = {}, drops_gap[kLanes] = {}, declines_gap[kLanes] = {};
  };

  NumberRun(const Target& first, Sources::value_type source)
      : notation_(first.type == Target::kReal ? kReal
                  : source.second             ? kHexId
                                              : kDecimalId),
        is_ragged_(first.is_ragged()),
        first_slot_(first.index),
        first_cell_(source.first) {}

  // Whether each number is one value of the slot, and an empty cell is one at most.
  static bool suits(const Target& target, const Sources& sources) {
    if (target.type != Target::kInteger && target.type != Target::kReal) return false;
    if (!target.used || !target.is_plain || target.default_count > 1) return false;
    const size_t count = target.column_count;
    if (count == 0 || count != (target.is_ragged() ? 1 : target.width)) return false;
    const auto [first_cell, hex] = sources[target.first_column];
    for (size_t i = 1; i < count; ++i) {
      if (sources[target.first_column + i] != std::pair(first_cell + int32_t(i), hex)) return false;
    }
    return first_cell >= 0;
  }

  bool goes_on_with(const NumberRun& next) const {
    return next.first_slot_ == first_slot_ + slot_count_ &&
           next.first_cell_ == first_cell_ + cell_count_ && next.notation_ == notation_ &&
           next.is_ragged_ == is_ragged_;
  }

  void add_slot(const Target& target) {
    ++slot_count_;
    std::optional<uint64_t> bits;
    if (const char* const bytes = target.default_bytes.data(); target.default_count) {
      bits = notation_ == kReal ? load<uint32_t>(bytes) : load<uint64_t>(bytes);
    }
    const bool is_short =
        bits && *bits == (notation_ == kDecimalId ? uint64_t(int32_t(*bits)) : uint32_t(*bits));
    for (size_t left = target.column_count; left; --left) {
      if (cell_count_++ % kLanes == 0) groups_.emplace_back();
      Group& group = groups_.back();
      const size_t lane = group.size++;
      group.defaults[lane] = bits;
      group.short_defaults[lane] = is_short ? *bits : 0;
      group.is_used[lane] = -1;
      if (!is_short) (is_ragged_ && !bits ? group.drops_gap : group.declines_gap)[lane] = -1;
    }
  }

  template <Notation kNotation, class T>
  [[FLEETFEED_AVX2, gnu::always_inline]] bool try_add(const PlainLine& line,
                                                      AppendBuffer<T>& values,
                                                      AppendBuffer<uint32_t>& lengths) const {
    const size_t values_before = values.size(), lengths_before = lengths.size();
    T* const first = values.extend(cell_count_ + kLanes);
    T* next = first;
    uint32_t* const counts = lengths.extend(cell_count_ + kLanes);
    const char* const text = line.text();
    const uint32_t* const starts = line.starts() + first_cell_;
    size_t done = 0;
    for (const Group& group : groups_) {
      T* const end =
          group.size < kFewestLanes
              ? nullptr
              : read_at_once<kNotation>(group, {text, starts + done}, next, counts + done);
      next = end ? end : read_singly<kNotation>(group, line, done, next, counts + done);
      if (!next) break;
      done += kLanes;
    }
    values.truncate(values_before + (next ? next - first : 0));
    lengths.truncate(lengths_before + (next && is_ragged_ ? cell_count_ : 0));
    return next;
  }

  // These two give each cell a count of 0 or 1. They return the end of the values, or else null.
  template <Notation kNotation, class T>
  [[FLEETFEED_AVX2]] static T* read_at_once(const Group& group, const ShortNumbers& cells, T* out,
                                            uint32_t* counts) {
    const auto [values, flaws] = kNotation == kReal    ? cells.floats()
                                 : kNotation == kHexId ? cells.hex_ids()
                                                       : cells.decimal_ids();
    const __m256i is_empty = cells.is_empty(), is_used = load_vector(group.is_used);
    if (!_mm256_testz_si256(flaws | (is_empty & load_vector(group.declines_gap)), is_used)) {
      return nullptr;
    }
    const __m256i is_kept = is_used & ~(is_empty & load_vector(group.drops_gap));
    store_vector(counts, _mm256_srli_epi32(is_kept, 31));
    const unsigned kept = _mm256_movemask_ps(_mm256_castsi256_ps(is_kept));
    const __m256i filled = values | (is_empty & load_vector(group.short_defaults));
    const __m256i packed = _mm256_permutevar8x32_epi32(filled, places_of_bits(kept));
    const __m128i low = _mm256_castsi256_si128(packed), high = _mm256_extracti128_si256(packed, 1);
    if constexpr (kNotation == kReal) {
      store_vector(out, packed);
    } else if constexpr (kNotation == kHexId) {
      store_vector(out, _mm256_cvtepu32_epi64(low));
      store_vector(out + 4, _mm256_cvtepu32_epi64(high));
    } else {
      store_vector(out, _mm256_cvtepi32_epi64(low));
      store_vector(out + 4, _mm256_cvtepi32_epi64(high));
    }
    return out + _mm_popcnt_u32(kept);
  }

  // This also reads longer numbers, and those with exponents.
  template <Notation kNotation, class T>
  T* read_singly(const Group& group, const PlainLine& line, size_t done, T* out,
                 uint32_t* counts) const {
    for (size_t lane = 0; lane < group.size; out += counts[lane++]) {
      const std::string_view cell = line.cell(first_cell_ + done + lane);
      counts[lane] = !cell.empty() || group.defaults[lane];
      if (cell.empty()) {
        if (!counts[lane] && !is_ragged_) return nullptr;
        const uint64_t bits = group.defaults[lane].value_or(0);
        *out = load<T>(&bits);
      } else if constexpr (kNotation == kReal) {
        if (!read_bare_float(cell, *out)) return nullptr;
      } else {
        if (!read_bare_id(cell, kNotation == kHexId, *out)) return nullptr;
      }
    }
    return out;
  }

  Notation notation_;
  bool is_ragged_;
  size_t first_slot_, slot_count_ = 0, first_cell_, cell_count_ = 0;
  std::vector<Group> groups_;
  size_t tries_since_success_ = 0;
};

}  // namespace fleetfeed
#endif
