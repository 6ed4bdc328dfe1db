// Any bytes as rows, so that a shuffle can take them to other trainers.
#pragma once

#include "core/writer.h"

namespace fleetfeed {

using Message = std::pair<uint64_t, std::string_view>;  // The key that routes it, and its bytes.

// Each row has the key, the number of bytes, and a list of ids that hold those.
inline Store messages_as_rows(std::shared_ptr<Schema> schema,
                              const std::vector<Message>& messages) {
  RowWriter writer(std::move(schema));
  for (const auto& [key, bytes] : messages) {
    const uint32_t words = round_up(bytes.size(), sizeof(uint64_t)) / sizeof(uint64_t);
    std::vector<uint64_t> ids{key, bytes.size()};
    ids.resize(2 + words);
    append(reinterpret_cast<uint8_t*>(ids.data() + 2), bytes.data(), bytes.size());
    writer.write(Instance{{&words, &words + 1}, {ids.data(), ids.data() + ids.size()}, {}, {}});
  }
  return writer.take();
}

}  // namespace fleetfeed
