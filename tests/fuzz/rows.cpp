// Any bytes from a peer are refused, or make a shard that every kernel can read within bounds.
#include "core/writer.h"
#include "shuffle/checksum.h"
#include "support.h"

using namespace fleetfeed;

static std::vector<uint8_t> draw_stream(FuzzedDataProvider& input, uint64_t rows) {
  if (input.ConsumeIntegralInRange(0, 3) == 3) return input.ConsumeRemainingBytes<uint8_t>();
  std::vector<uint8_t> stream;
  for (uint64_t i = 0; i < rows; ++i) draw_row(input, rows, stream);
  return stream;
}

// The writer may choose other forms than the peer did, and the values must not show it.
// A refusal here is a failure too.
static void check_repacking(const Store& store) noexcept {
  RowWriter writer(store.schema);
  Store repeated{store.schema, store.storage, {}};
  Fields fields;
  // There are enough rows for the kernels that take several at once.
  for (size_t i = 0; i < 7; ++i) {
    split(*store.schema, repeated.rows.emplace_back(store.rows[i % store.rows.size()]), fields);
    writer.write(fields);
  }
  const Store repacked = writer.take();
  for (Row row : repacked.rows) validate(*store.schema, row);
  REQUIRE(batch_of(repacked) == batch_of(repeated));
  REQUIRE(checksum_in_order(repacked, 0) == checksum_in_order(repeated, 0));
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const auto schema = draw_schema(input);
  const KeyColumn key = draw_key(input, *schema);
  const uint32_t world_size = input.ConsumeIntegralInRange(1, 2);
  const uint64_t rows = input.ConsumeIntegralInRange(1, 3);
  const size_t chunk_bytes = input.ConsumeIntegralInRange(1, 100);
  const size_t overlap = input.ConsumeIntegralInRange(0, 9);
  const std::vector<uint8_t> stream = draw_stream(input, rows);

  const Permutation order(rows * world_size, 1, 2, Purpose::kGlobalShuffle);
  std::vector<Tally> expected(world_size);
  expected.back() = {rows, stream.size()};
  try {
    Inbox inbox(schema, order, 0, expected, key);
    for (size_t offset = 0; offset < stream.size(); offset += chunk_bytes) {
      inbox.accept(world_size - 1, offset, stream.data() + offset,
                   std::min(chunk_bytes + overlap, stream.size() - offset));
    }
    const auto shard = std::make_shared<Store>(inbox.finish());
    REQUIRE(shard->rows.size() == rows && !batch_of(*shard).empty());
    check_repacking(*shard);

    Packer packer(std::make_shared<Outbox>(shard, PieceStarts{0}, Router{order, 1, key}), 0, 0);
    std::vector<uint8_t> again(stream.size());
    again.resize(packer.pack(again.data(), rows, again.size()));
    REQUIRE(std::is_permutation(again.begin(), again.end(), stream.begin(), stream.end()));
    if (key) batch_of(std::get<0>(merge(*shard, {0}, *key, 0)));
  } catch (const InvalidRows&) {
  }
  return 0;
}
