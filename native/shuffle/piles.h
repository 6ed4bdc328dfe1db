// Sorting more rows than memory holds. Each row has a key, and a pile is a range of keys. Rows are
// appended to their piles as they come, and put in order when a pile is read.
#pragma once

#include <optional>

#include "core/fields.h"
#include "core/instance.h"
#include "core/spill_file.h"
#include "shuffle/routing.h"

namespace fleetfeed {

// The label of each block that it writes is the number of the pile.
class PileWriter {
 public:
  // Keys go from 0 to `last_key`. Each pile has a buffer of `block_bytes`.
  PileWriter(std::shared_ptr<SpillFile> file, uint64_t last_key, size_t piles, size_t block_bytes);

  // The same with piles of any width: each after the first begins at one of the rising `cuts`.
  PileWriter(std::shared_ptr<SpillFile> file, std::vector<uint64_t> cuts, size_t block_bytes);

  // A row's key is its position divided by `stride`. The position is that of its instance number,
  // or without piece starts that of its place among all rows added.
  void add_by_position(const Store& store, const Permutation& permutation,
                       const std::optional<PieceStarts>& piece_starts, uint64_t stride);
  void add_by_hash(const Store& store, uint32_t column);
  void add(const Store& store, Row row, uint64_t key);

  // Writes what is left. If `is_dense`, every key must have come exactly once.
  void finish(bool is_dense);

 private:
  // Rows fill a buffer from its start, and their keys from its end.
  struct Buffer {
    uint8_t *start, *rows_end;
    uint64_t *keys, *end;

    static Buffer empty(uint8_t* end, size_t size) {
      auto* const keys = reinterpret_cast<uint64_t*>(end);
      return {end - size, end - size, keys, keys};
    }
  };

  void flush(size_t pile);

  const std::shared_ptr<SpillFile> file_;
  const uint64_t last_key_, keys_per_pile_;
  const size_t block_bytes_;
  const Segment memory_;
  std::vector<uint64_t> cuts_;
  std::vector<Buffer> buffers_;
  uint64_t rows_ = 0, sum_of_hashed_keys_ = 0;
};

// The rows of some blocks: in the order of their keys, or else as they were written.
Store read_blocks(std::shared_ptr<const Schema> schema, const SpillFile& file, Span<Block> blocks,
                  bool by_key);

// Appends the rows of a pile to the file once more, as smaller piles, unless they all have one key.
// Returns whether it did. The keys are the hashes of that column, or else those in the file.
bool divide_pile(std::shared_ptr<const Schema> schema, std::shared_ptr<SpillFile> file,
                 Span<Block> blocks, KeyColumn column);

}  // namespace fleetfeed
