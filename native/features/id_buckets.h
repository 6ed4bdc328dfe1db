// The memory of an IdTable. Each bucket is one cache line, whose ids are all compared at once, so
// nearly every search misses the cache once at most, and takes the same branches.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "core/bytes.h"
#include "core/pages.h"
#include "core/simd.h"

namespace fleetfeed {

// One of `count` equal ranges of a table's hash. An id stays in its section as the table grows.
struct Section {
  uint64_t number = 0, count = 1;
};

// Is told how many bytes have been taken, and how many are to come. It may throw.
using WatchMemory = std::function<void(size_t, size_t)>;

// Its ids and their numbers each fit in a Word. It never grows.
template <class Word>
class IdBuckets {
 public:
  static constexpr size_t kEntryBytes = 2 * sizeof(Word);

  IdBuckets(size_t least_entries, uint64_t salt, const WatchMemory& watch = nullptr)
      : salt_(salt), count_(round_up(least_entries, kWays) / kWays) {
    constexpr size_t kStep = 2 * kHugePage / sizeof(Word);
    const size_t words = (count_ + 1) * 2 * kWays;
    memory_.reserve(words);
    for (size_t done = kStep; watch && done < words; done += kStep) {
      memory_.resize(done);
      watch(done * sizeof(Word), (words - done) * sizeof(Word));
    }
    memory_.resize(words);
    buckets_ = reinterpret_cast<Bucket*>(
        round_up(reinterpret_cast<uintptr_t>(memory_.data()), sizeof(Bucket)));
  }
  IdBuckets(IdBuckets&&) = default;
  IdBuckets& operator=(IdBuckets&&) = default;

  size_t size() const { return size_; }
  size_t entries() const { return count_ * kWays; }

  void clear() {
    std::fill(memory_.begin(), memory_.end(), 0);
    size_ = 0;
  }

  // Goes from `first` to `last`, and returns where it stopped: before an id beyond `most_ids`,
  // which must be fewer than the entries, or before an id or a sum that no Word holds.
  template <class AmountOf>
  size_t add(const int64_t* ids, size_t first, size_t last, size_t most_ids, AmountOf amount_of) {
    return for_each_home(ids, first, last, [=](size_t i, Bucket* bucket) {
      const uint64_t id = ids[i], amount = amount_of(i);
      if (!fits(id | amount)) return false;
      Word* number = find(bucket, id);
      if (__builtin_expect(!number || !*number, 0)) {
        if (size_ >= most_ids) return false;
        ++size_;
        const unsigned way = first_way(matches(bucket->numbers, 0));
        bucket->ids[way] = id;
        number = &bucket->numbers[way];
      }
      if (!fits(*number + amount)) return false;
      *number += amount;
      return true;
    });
  }

  void look_up(const int64_t* ids, size_t count, int64_t* numbers) const {
    for_each_home(ids, 0, count, [=](size_t i, Bucket* bucket) {
      const Word* const number = fits(ids[i]) ? find(bucket, ids[i]) : nullptr;
      numbers[i] = number ? *number : 0;
      return true;
    });
  }

  // Calls visit(id, number) for each entry, and also for the free ones, whose number is 0.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Bucket* bucket = buckets_; bucket != buckets_ + count_; ++bucket) {
      for (unsigned way = 0; way < kWays; ++way) visit(bucket->ids[way], bucket->numbers[way]);
    }
  }

  // The same, but only the entries of that section have a number.
  template <class Visit>
  void for_each(Section section, Visit visit) const {
    if (section.count == 1) return for_each(visit);
    const size_t first = section.number * count_ / section.count;
    const size_t last_home = (section.number + 1) * count_ / section.count;
    const uint64_t salt = salt_;
    for (size_t at = first; at < first + count_; ++at) {
      const Bucket& bucket = buckets_[at < count_ ? at : at - count_];
      for (unsigned way = 0; way < kWays; ++way) {
        const bool belongs = place_of(bucket.ids[way], salt, section.count) == section.number;
        visit(bucket.ids[way], bucket.numbers[way] * belongs);
      }
      // Only a full bucket passes ids on to the next.
      if (at >= last_home && !bucket.numbers[kWays - 1]) return;
    }
  }

 private:
  static constexpr unsigned kWays = 32 / sizeof(Word);
  static constexpr size_t kAhead = 64;

  // It fills from the front. A free entry is all zeros, so the id 0 is found before any of those.
  struct Bucket {
    Word ids[kWays], numbers[kWays];
  };

  static bool fits(uint64_t value) { return value == Word(value); }

  static uint64_t place_of(uint64_t id, uint64_t salt, uint64_t places) {
    const uint64_t mixed = __builtin_bswap64((id ^ salt) * 0x9e3779b97f4a7c15);
    return __uint128_t{mixed * 0xd6e8feb86659fd93} * places >> 64;
  }

  // Of 16 bits, each way has an equal share, whose first is set if its word is the wanted one.
  static unsigned matches(const Word* words, Word wanted) {
#ifdef FLEETFEED_SSE2
    const __m128i each = sizeof(Word) == 4 ? _mm_set1_epi32(wanted) : _mm_set1_epi64x(wanted);
    const auto* const halves = reinterpret_cast<const __m128i*>(words);
    const unsigned bits = _mm_movemask_epi8(
        _mm_packs_epi32(_mm_cmpeq_epi32(halves[0], each), _mm_cmpeq_epi32(halves[1], each)));
    return sizeof(Word) == 4 ? bits : bits & bits >> 2 & 0x1111;
#else
    unsigned bits = 0;
    for (unsigned way = 0; way < kWays; ++way) bits |= (words[way] == wanted) << 16 / kWays * way;
    return bits;
#endif
  }

  static unsigned first_way(unsigned matches) {
    return unsigned(__builtin_ctz(matches)) / (16 / kWays);
  }

  // The id's number, if it has one. `bucket` moves to where the id is, or else where it belongs.
  Word* find(Bucket*& bucket, Word id) const {
    for (;; bucket = bucket + 1 == buckets_ + count_ ? buckets_ : bucket + 1) {
      const unsigned found = matches(bucket->ids, id);
      if (__builtin_expect(found != 0, 1)) return &bucket->numbers[first_way(found)];
      if (!bucket->numbers[kWays - 1]) return nullptr;
    }
  }

  // Calls visit(i, the first bucket to search), until that returns false.
  template <class Visit>
  size_t for_each_home(const int64_t* ids, size_t first, size_t last, Visit visit) const {
    const auto fetch = [ids, salt = salt_, count = count_, buckets = buckets_](size_t i) {
      Bucket* const home = buckets + place_of(ids[i], salt, count);
      __builtin_prefetch(home);
      return home;
    };
    Bucket* homes[kAhead];
    size_t i = first;
    for (; i < std::min(last, first + kAhead); ++i) homes[i % kAhead] = fetch(i);
    for (i = first; i + kAhead < last; ++i) {
      if (!visit(i, std::exchange(homes[i % kAhead], fetch(i + kAhead)))) return i;
    }
    while (i < last && visit(i, homes[i % kAhead])) ++i;
    return i;
  }

  uint64_t salt_;
  size_t count_, size_ = 0;
  PageVector<Word> memory_;  // It has one more bucket, so that all can begin at a cache line.
  Bucket* buckets_;
};

}  // namespace fleetfeed
