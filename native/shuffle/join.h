// The steps of a left join. Any number of threads may run them at once.
//
// A row of the right side becomes an entry: the values that it adds, and then its key. Where the
// entries are on other ranks, a left row's key goes there as a question, which has nothing else.
// The answer is a copy of the entry, with the question's number.
#pragma once

#include "core/writer.h"
#include "shuffle/join_table.h"

namespace fleetfeed {

// The rows of a store from `first` up to `last`, and the bytes that may be made of them. A step
// stops after the row that fills this room.
struct Stretch {
  std::shared_ptr<const Store> store;
  size_t first, last, room;
};

using Made = std::pair<Store, size_t>;  // The new rows, and where in the stretch it stopped.

// Of the rows that have a key, with these columns and with their instance numbers. Doubtful keys
// all get the number 0, so that they are no repeats.
Made make_entries(const Stretch& right, const JoinKey& key, const PieceStarts& piece_starts,
                  const std::vector<uint32_t>& columns, std::shared_ptr<const Schema> schema);

// One for each row that has a key.
Store make_questions(const Store& left, const JoinKey& key, uint64_t number,
                     std::shared_ptr<const Schema> schema);

// Gives the writer the answers from the question `first` on, until it has `room` bytes. Returns
// where it stopped.
size_t answer(const JoinTable& table, const Store& questions, size_t first, size_t room,
              RowWriter& writer);

// A row without a match gets the values of the one entry in `defaults`, if there is one.
Made join(const Stretch& left, const JoinKey& key, const JoinTable& table, const Store& defaults,
          std::shared_ptr<const Schema> schema);

}  // namespace fleetfeed
