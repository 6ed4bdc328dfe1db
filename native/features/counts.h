// The counts of ids as rows, so that a shuffle can take each to the trainer that adds it up.
#pragma once

#include "core/writer.h"
#include "features/id_table.h"

namespace fleetfeed {

using IdTables = std::vector<std::shared_ptr<IdTable>>;

// Each row has three ids: the id that was counted, the index of its table, and its count.
inline Store counts_as_rows(std::shared_ptr<Schema> schema, const IdTables& tables) {
  RowWriter writer(std::move(schema));
  for (uint64_t index = 0; index < tables.size(); ++index) {
    tables[index]->for_each_part(1, [&](const int64_t* ids, const int64_t* counts, size_t size) {
      for (size_t i = 0; i < size; ++i) {
        const uint64_t values[] = {uint64_t(ids[i]), index, uint64_t(counts[i])};
        writer.write(Instance{{}, {values, values + 3}, {}, {}});
      }
    });
  }
  return writer.take();
}

inline void add_counts(const Store& rows, const IdTables& tables) {
  rows.scan([&](Row row) {
    const Field ids{row.data() + row.values_at(*rows.schema), 3, row.form().id_width()};
    const int64_t id = ids.id(0), count = ids.id(2);
    tables.at(ids.id(1))->add(&id, 1, &count);
  });
}

}  // namespace fleetfeed
