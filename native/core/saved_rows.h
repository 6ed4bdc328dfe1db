// Packed rows on their way to and from a file, such as an entry of the cache.
#pragma once

#include "core/writer.h"
#include "core/xxh64.h"

namespace fleetfeed {

// The bytes of the last rows that were written.
inline std::string last_rows(const RowWriter& writer, size_t count) {
  const PageVector<Row>& rows = writer.written().rows;
  if (count > rows.size()) throw std::out_of_range("no such rows");
  std::string bytes;
  for (auto row = rows.end() - count; row != rows.end(); ++row) {
    bytes.append(reinterpret_cast<const char*>(row->data()), row->size());
  }
  return bytes;
}

// Reads rows straight into the writer's segment. `checksum` is their XXH64 with a seed of 0.
inline void read_rows(RowWriter& writer, int descriptor, size_t offset, size_t size,
                      uint64_t checksum) {
  writer.write_packed(size, [&](uint8_t* out) {
    for (size_t done = 0; done < size;) {
      const ssize_t count = pread(descriptor, out + done, size - done, offset + done);
      if (count == 0) throw InvalidRows("the file is cut short");
      if (count != -1 || errno != EINTR) done += checked(count);
    }
    if (xxh64(out, size, 0) != checksum) throw InvalidRows("the rows fail their checksum");
  });
}

}  // namespace fleetfeed
