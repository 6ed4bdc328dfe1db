// Any files from a neighbour are refused, or make a shard that every kernel can read within bounds.
#include "shuffle/same_host.h"
#include "support.h"

using namespace fleetfeed;

static std::shared_ptr<MemoryFile> file_of(const void* data, size_t size) {
  const auto file = MemoryFile::create(size + kPadding);
  file->write(0, data, size);
  file->seal();
  return file;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const auto schema = draw_schema(input);
  const KeyColumn key = draw_key(input, *schema);
  const uint64_t rows = input.ConsumeIntegralInRange(1, 3);

  // A sound directory for one rank and one piece, in which any word may then be replaced.
  std::vector<uint64_t> directory{3 + rows, 1, 0};
  std::vector<uint8_t> stream;
  for (uint64_t i = 0; i < rows; ++i) {
    directory.push_back(stream.size());
    draw_row(input, rows, stream);
  }
  while (input.ConsumeBool()) {
    directory[input.ConsumeIntegralInRange<size_t>(0, directory.size() - 1)] =
        input.ConsumeBool() ? input.ConsumeIntegral<uint8_t>() : input.ConsumeIntegral<uint64_t>();
  }

  const Permutation order(rows, 1, 2, Purpose::kGlobalShuffle);
  const std::vector<Tally> expected{{rows, stream.size()}};
  try {
    SharedInbox inbox(Store{schema, {}, {}}, order, 0, expected, key);
    inbox.add(0, {file_of(directory.data(), directory.size() * sizeof(uint64_t)),
                  file_of(stream.data(), stream.size())});
    const auto shard = std::make_shared<Store>(inbox.finish());
    REQUIRE(shard->rows.size() == rows && !batch_of(*shard).empty());

    SharedInbox next(*shard, order, 0, expected, key);
    next.add(0, share_rows(Outbox(shard, {0}, Router{order, 1, key})));
    REQUIRE(batch_of(next.finish()) == batch_of(*shard));
    if (key) batch_of(std::get<0>(merge(*shard, {0}, *key, 0)));
  } catch (const InvalidRows&) {
  }
  return 0;
}
