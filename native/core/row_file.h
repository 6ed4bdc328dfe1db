// Hands a store to a worker process that was not forked, through a file in memory.
#pragma once

#include <unistd.h>

#include <system_error>

#include "core/store.h"

namespace fleetfeed {

// Writes the rows back to back, in reading order, followed by kPadding bytes.
inline void save_rows(const Store& store, int descriptor) {
  std::vector<uint8_t> pending;
  const auto flush = [&] {
    for (size_t done = 0; done < pending.size();) {
      const ssize_t count = write(descriptor, pending.data() + done, pending.size() - done);
      if (count < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category());
      done += std::max<ssize_t>(count, 0);
    }
    pending.clear();
  };
  InterruptPoller poller;
  for (Row row : store.rows) {
    pending.insert(pending.end(), row.data(), row.data() + row.size());
    if (pending.size() >= 1 << 20) flush();
    poller.advance(1);
  }
  pending.resize(pending.size() + kPadding);
  flush();
}

// The rows are not validated, so the file must be one that save_rows wrote.
inline Store map_rows(std::shared_ptr<Schema> schema, int descriptor, size_t size) {
  void* const pages = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (pages == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  Store store{std::move(schema), {}, {}};
  store.storage.blocks.emplace_back(pages, [size](void* mapped) { munmap(mapped, size); });
  store.storage.add_extent(static_cast<const uint8_t*>(pages), size - kPadding);
  store.storage.scan([&](Row row) { store.rows.push_back(row); });
  return store;
}

}  // namespace fleetfeed
