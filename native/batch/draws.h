// Gives each row of a batch the key that decides its negatives.
#pragma once

#include <optional>

#include "core/xxh64.h"
#include "features/program.h"

namespace fleetfeed {

struct Draws {
  uint64_t seed, epoch;
  // A stream's rows have no numbers, so the hash of its values stands for that of each.
  std::optional<PieceStarts> piece_starts;

  Integers keys(const Schema& schema, const std::vector<RowRange>& ranges,
                const BatchView& batch) const {
    const Integers keys(batch.real_rows);
    piece_starts ? fill_numbers(schema, ranges, keys.begin()) : fill_hashes(schema, batch, keys);
    for (int64_t& key : keys) {
      const uint64_t words[] = {seed, epoch, uint64_t(key)};
      key = xxh64(words, sizeof words, 0);
    }
    return keys;
  }

 private:
  void fill_numbers(const Schema& schema, const std::vector<RowRange>& ranges, int64_t* out) const {
    for (const auto& [store, first, last] : ranges) {
      for (size_t i = first; i < last; ++i) {
        if (!schema.members) {
          *out++ = store->instance_number(store->rows[i], *piece_starts);
          continue;
        }
        for_each_member(schema, store->rows[i], [&](Row member) {
          *out++ = instance_number(member.number(), *piece_starts);
        });
      }
    }
  }

  static void fill_hashes(const Schema& schema, const BatchView& batch, const Integers& hashes) {
    std::fill(hashes.begin(), hashes.end(), 0);
    for (size_t index = 0; index < batch.columns.size(); ++index) {
      const ColumnView& view = batch.columns[index];
      const size_t width = schema.columns[index].width;
      const auto start = [&](size_t row) { return width ? row * width : view.offsets[row]; };
      const auto add = [&](const auto* values) {
        for (size_t row = 0; row < hashes.size(); ++row) {
          const size_t bytes = (start(row + 1) - start(row)) * sizeof *values;
          hashes[row] = xxh64(values + start(row), bytes, hashes[row]);
        }
      };
      std::visit(add, view.values);
    }
  }
};

}  // namespace fleetfeed
