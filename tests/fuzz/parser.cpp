// Any file is refused, or gives rows that pass the validator and come through a shuffle unchanged.
#include "support.h"

using namespace fleetfeed;

namespace {

// The fast paths must agree with the general readers, and those with the C library.
void check_numbers(const char* text) {
  const char *plain = text, *general = text, *library = text;
  float plain_float, general_float, library_float;
  const ParseStatus status = read_float(general, general_float);
  REQUIRE(status == read_float_with_libc(library, token_end(library), library_float));
  REQUIRE(status != ParseStatus::kOk ||
          !std::memcmp(&general_float, &library_float, sizeof(float)));
  if (try_read_fast(plain, plain_float)) {
    REQUIRE(status == ParseStatus::kOk && plain == general + 1 && plain_float == general_float);
  }

  plain = general = text;
  uint64_t plain_id, general_id;
  const bool is_id = read_id(general, general_id) == ParseStatus::kOk;
  REQUIRE(!is_id || general_id == std::strtoull(text, nullptr, 10));
  if (try_read_fast(plain, plain_id)) {
    REQUIRE(is_id && plain == general + 1 && plain_id == general_id);
  }
}

void check_shuffle(const Store& store, size_t chunk_bytes) {
  const Permutation order(store.rows.size(), 1, 2, Purpose::kGlobalShuffle);
  const PieceStarts piece_starts{0};
  const auto outbox =
      std::make_shared<Outbox>(std::make_shared<Store>(store), piece_starts, Router{order, 1, {}});
  Inbox inbox(store.schema, order, 0, outbox->tallies(), {});
  Packer packer(outbox, 0, 0);
  for (size_t offset = 0, size; (size = packer.measure(3, chunk_bytes)); offset += size) {
    std::vector<uint8_t> chunk(size);
    packer.pack(chunk.data(), size);
    inbox.accept(0, offset, chunk.data(), size);
  }
  REQUIRE(batch_of(inbox.finish()) == batch_of(permute(store, order, piece_starts)));
}

// Rows and errors are the same with and without vector instructions.
void check_avx2(std::shared_ptr<const Schema> schema, const std::vector<Input>& inputs,
                std::string_view text) {
  std::string results[2];
  for (bool uses_avx2 : {false, true}) {
    const auto writer = std::make_shared<RowWriter>(schema);
    MultiSlotParser parser(writer, inputs, false);
    parser.uses_avx2 = uses_avx2;
    parser.skips_bad_lines = true;
    try {
      parser.parse(text);
    } catch (const BadLine& bad) {
      parser.skipped.push_back(bad);
    }
    std::string& result = results[uses_avx2];
    result = batch_of(writer->written());
    for (const BadLine& bad : parser.skipped) {
      result += std::to_string(bad.line) + std::to_string(bad.input) + bad.problem + bad.token;
    }
  }
  REQUIRE(results[0] == results[1]);
}

enum Format { kMultiSlot, kInstant, kPairs, kDelimited };

std::vector<Input> draw_inputs(FuzzedDataProvider& input, const Schema& schema, Format format) {
  std::vector<Input> inputs;
  for (const Column& column : schema.columns) {
    if (format < kPairs && input.ConsumeIntegralInRange(0, 7) == 7) {
      inputs.push_back({kId, 0, 0, false, 0, false, false});
    }
    const bool flag = input.ConsumeBool();
    inputs.push_back({column.kind, column.width, column.unit, true, flag && format == kInstant,
                      flag && column.kind == kText, flag && format >= kPairs});
  }
  return inputs;
}

// Each bit of `flags` is an option.
void parse(Format format, std::shared_ptr<RowWriter> writer, const std::vector<Input>& inputs,
           uint8_t flags, std::string_view text) {
  const auto run = [&](auto&& parser) {
    parser.skips_bad_lines = flags & 1;
    parser.parse(text);
  };
  if (format == kMultiSlot) return run(MultiSlotParser(writer, inputs, flags & 2));
  if (format == kInstant) {
    const std::vector<char> unpadded(text.begin(), text.end() - 1);
    InstantParser(writer, inputs).parse({unpadded.data(), unpadded.size()}, SIZE_MAX);
    return;
  }
  std::vector<std::pair<std::string, uint32_t>> names;
  Dialect dialect{flags & 4 ? ',' : '\t', inputs.size(),  {}, {}, flags & 8 ? " " : "",
                  bool(flags & 16),       bool(flags & 2)};
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    names.emplace_back(std::to_string(i), i);
    dialect.sources.push_back({{i, flags & 32}});
  }
  if (format == kPairs) return run(PairsParser(writer, inputs, names, flags & 2));
  DelimitedParser parser(writer, inputs);
  parser.set_dialect(dialect);
  run(parser);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const auto schema = draw_schema(input);
  const auto writer = std::make_shared<RowWriter>(schema, input.ConsumeBool());
  const auto format = Format(input.ConsumeIntegralInRange<int>(kMultiSlot, kDelimited));
  const std::vector<Input> inputs = draw_inputs(input, *schema, format);
  const uint8_t flags = input.ConsumeIntegral<uint8_t>();
  const size_t chunk_bytes = input.ConsumeIntegralInRange(1, 200);
  const std::string lines = input.ConsumeRemainingBytesAsString() + '\n';
  // The padding is no longer than promised, and is all digits, so that reading on into it shows.
  std::vector<char> text(lines.size() + kPadding, '7');
  std::copy(lines.begin(), lines.end(), text.begin());

  check_numbers(text.data());
  if (format == kMultiSlot) {
    // Blank lines come first, since the fast paths are not used at the start of a text.
    std::vector<char> later(32 + text.size(), '\n');
    std::copy(text.begin(), text.end(), later.begin() + 32);
    check_avx2(schema, inputs, {later.data(), later.size() - kPadding});
  }
  try {
    parse(format, writer, inputs, flags, {text.data(), lines.size()});
  } catch (const BadLine&) {
  }
  check_shuffle(writer->written(), chunk_bytes);
  return 0;
}
