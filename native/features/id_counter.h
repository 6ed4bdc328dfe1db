// Counts the ids in some columns of rows. Any number of threads may bring rows at once.
#pragma once

#include <mutex>

#include "batch/transpose.h"
#include "features/counts.h"

namespace fleetfeed {

class IdCounter {
 public:
  // Columns of ids, each with its own table. Nothing else may use those while rows are added.
  using Tables = std::vector<std::pair<size_t, std::shared_ptr<IdTable>>>;

  IdCounter(std::shared_ptr<const Schema> schema, const Tables& tables)
      : schema_(std::move(schema)), slots_(tables.size()) {
    for (size_t i = 0; i < tables.size(); ++i) {
      std::tie(slots_[i].column, slots_[i].table) = tables[i];
      if (schema_->columns.at(slots_[i].column).kind != kId) {
        throw std::invalid_argument("a column has no ids");
      }
    }
  }

  void add(const std::shared_ptr<Store>& store, size_t first, size_t last,
           const MakeRoomIn& make_room) {
    for (; first < last && !slots_.empty(); first += kRowsAtOnce) {
      const RowRange rows{store, first, std::min(first + kRowsAtOnce, last)};
      add_columns(transpose(*schema_, {rows}, 0), make_room);
    }
  }

  // How many distinct ids the tables have.
  size_t size() {
    size_t size = 0;
    for (Slot& slot : slots_) {
      const std::lock_guard lock(slot.mutex);
      size += slot.table->size();
    }
    return size;
  }

 private:
  // Their columns are counted while still in the cache.
  static constexpr size_t kRowsAtOnce = 2048;

  struct Slot {
    size_t column;
    std::shared_ptr<IdTable> table;
    std::mutex mutex;
  };

  // A table that another thread has is left for later.
  void add_columns(const Columns& columns, const MakeRoomIn& make_room) {
    const auto count = [&](Slot& slot) {
      const auto [start, end] = columns.spans[slot.column];
      slot.table->add(columns.ids.items.get() + start, end - start, nullptr,
                      room_in(slot.table, make_room));
    };
    std::vector<Slot*> busy;
    for (Slot& slot : slots_) {
      if (const std::unique_lock lock(slot.mutex, std::try_to_lock); lock) {
        count(slot);
      } else {
        busy.push_back(&slot);
      }
    }
    for (Slot* slot : busy) {
      const std::lock_guard lock(slot->mutex);
      count(*slot);
    }
  }

  const std::shared_ptr<const Schema> schema_;
  std::vector<Slot> slots_;
};

}  // namespace fleetfeed
