// Copies of rows that have a weight.
#pragma once

#include "core/writer.h"

namespace fleetfeed {

// Multiplies each row's float in that column by its factor. If the column is new, it must be the
// last of `schema`, and its value is the factor.
inline Store weighted(const Store& store, std::shared_ptr<Schema> schema, uint32_t column,
                      const float* factors) {
  const bool is_new = column == store.schema->columns.size();
  RowWriter writer(std::move(schema));
  Fields fields;
  InterruptPoller poller;
  for (Row row : store.rows) {
    split(*store.schema, row, fields);
    const float weight = *factors++ * (is_new ? 1 : fields.at(column).real(0));
    fields.resize(writer.schema().columns.size());
    fields.at(column) = {reinterpret_cast<const uint8_t*>(&weight), 1, sizeof weight};
    writer.next_number = store.storage.number_of(row);
    writer.write(fields);
    poller.advance(1);
  }
  return writer.take();
}

}  // namespace fleetfeed
