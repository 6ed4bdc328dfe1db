// Any text is refused, or gives rows that pass the validator and come through a shuffle unchanged.
#include "support.h"

using namespace fleetfeed;

namespace {

// The shortcuts must agree with the general readers, and those with the C library.
void check_numbers(const char* text) {
  const char *plain = text, *general = text, *library = text;
  float plain_float, general_float, library_float;
  const Reading reading = read_float(general, general_float);
  REQUIRE(reading == read_any_float(library, library_float));
  REQUIRE(reading != Reading::kOk || !std::memcmp(&general_float, &library_float, sizeof(float)));
  if (read_plain(plain, plain_float)) {
    REQUIRE(reading == Reading::kOk && plain == general + 1 && plain_float == general_float);
  }

  plain = general = text;
  uint64_t plain_id, general_id;
  const bool is_id = read_id(general, general_id) == Reading::kOk;
  REQUIRE(!is_id || general_id == std::strtoull(text, nullptr, 10));
  if (read_plain(plain, plain_id)) REQUIRE(is_id && plain == general + 1 && plain_id == general_id);
#ifdef FLEETFEED_AVX2
  plain = text;
  if (has_avx2() && read_plain_avx2(plain, plain_id)) {
    REQUIRE(is_id && plain == general + 1 && plain_id == general_id);
  }
#endif
}

void check_shuffle(const Store& store, size_t chunk_bytes) {
  const Permutation order(store.rows.size(), 1, 2, Purpose::kGlobalShuffle);
  const Numbering numbering{{0}};
  const auto outbox =
      std::make_shared<Outbox>(std::make_shared<Store>(store), numbering, order, 1, carry_on);
  Inbox inbox(store.schema, order, 0, outbox->tallies());
  Packer packer(outbox, 0, 0);
  for (size_t offset = 0, size; (size = packer.measure(3, chunk_bytes)); offset += size) {
    std::vector<uint8_t> chunk(size);
    packer.pack(chunk.data(), size);
    inbox.accept(0, offset, chunk.data(), size);
  }
  REQUIRE(batch_of(inbox.finish()) == batch_of(permute(store, order, &numbering, carry_on)));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  MultiSlotParser parser(draw_schema(input), input.ConsumeBool());
  const size_t chunk_bytes = input.ConsumeIntegralInRange(1, 200);
  const std::string lines = input.ConsumeRemainingBytesAsString() + '\n';
  // Exactly the padding that is promised, and as tempting to read on into as can be.
  std::vector<char> text(lines.size() + kPadding, '7');
  std::copy(lines.begin(), lines.end(), text.begin());

  const std::string after_digits = std::string(32, '7') + std::string(text.begin(), text.end());
  check_numbers(after_digits.data() + 32);
  try {
    parser.parse({text.data(), lines.size()}, 0);
  } catch (const BadLine&) {
  }
  check_shuffle(parser.written(), chunk_bytes);
  return 0;
}
