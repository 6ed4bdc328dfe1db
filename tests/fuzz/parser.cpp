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

enum Format { kMultiSlot, kInstant, kPairs, kDelimited, kLibsvm, kTfRecord, kTable };

std::vector<Input> draw_inputs(FuzzedDataProvider& input, const Schema& schema, Format format) {
  std::vector<Input> inputs;
  for (const Column& column : schema.columns) {
    if (format < kPairs && input.ConsumeIntegralInRange(0, 7) == 7) {
      inputs.push_back({kId, 0, 0, false, 0, false});
    }
    const bool flag = input.ConsumeBool();
    inputs.push_back({column.kind, column.width, column.unit, true, flag && format == kInstant,
                      flag && column.kind == kText});
  }
  return inputs;
}

// Gives each piece of the text a true header and footer, which no fuzzer would find.
std::vector<char> as_records(std::string_view text) {
  std::vector<char> records;
  const auto append_with_checksum = [&](std::string_view data) {
    const uint32_t crc = crc32c(data), masked = (crc >> 15 | crc << 17) + 0xa282ead8;
    REQUIRE(crc == crc32c_by_table(data));
    records.insert(records.end(), data.begin(), data.end());
    records.resize(records.size() + 4);
    store(&records.back() - 3, masked);
  };
  const uint64_t size = text.size() - 1;
  append_with_checksum({reinterpret_cast<const char*>(&size), 8});
  append_with_checksum(text.substr(0, size));
  records.insert(records.end(), text.begin(), text.end());
  return records;
}

// Each line is a row, and has no padding.
void parse_as_strings(TableParser& parser, size_t columns, std::string_view text) {
  std::vector<uint8_t> bytes;
  std::vector<int64_t> ends{0};
  for (const char c : text) c == '\n' ? ends.push_back(bytes.size()) : bytes.push_back(c);
  bytes.shrink_to_fit();
  const TableColumn strings{TableColumn::kString, bytes.data(), ends.data()};
  parser.parse(std::vector<TableColumn>(columns, strings), ends.size() - 1, nullptr);
}

// Each bit of `flags` is an option.
void parse(Format format, std::shared_ptr<RowWriter> writer, const std::vector<Input>& inputs,
           uint16_t flags, std::string_view text) {
  const auto bit = [flags](int number) { return bool(flags >> number & 1); };
  const auto run = [&](auto&& parser, std::string_view data) {
    parser.skips_bad_lines = bit(0);
    parser.parse(data);
  };
  if (format == kMultiSlot) return run(MultiSlotParser(writer, inputs, bit(1)), text);
  if (format == kInstant) {
    const std::vector<char> unpadded(text.begin(), text.end() - 1);
    InstantParser(writer, inputs).parse({unpadded.data(), unpadded.size()}, SIZE_MAX);
    return;
  }
  CellRules rules{{}, {}, bit(2) ? " " : bit(3) ? "|" : "", bit(4)};
  if (bit(5)) rules.missing_value = 0;
  if (bit(6)) rules.null_values = {"-1", "x"};
  std::vector<Target> targets;
  std::vector<std::string> names;
  Layout layout{inputs.size(), {}, {}, bit(1), bit(7)};
  for (const Input& input : inputs) {
    const bool is_id = input.kind == kId, hashed = is_id && bit(8), has_format = is_id && bit(9);
    targets.push_back(
        {input, hashed, 1, has_format ? "%d/%m/%y %S.%f" : "", has_format && bit(10)});
    layout.sources.emplace_back(names.size(), bit(11));
    names.push_back(std::to_string(names.size()));
  }
  if (format == kPairs) return run(PairsParser(writer, targets, rules, names, bit(1)), text);
  if (format == kTfRecord) {
    const std::vector<char> records = as_records(text);
    REQUIRE(find_record({records.data(), records.size()}) == 0);
    return run(TfRecordParser(writer, targets, rules, names), {records.data(), records.size()});
  }
  if (format == kTable) {
    TableParser parser(writer, targets, rules, bit(1));
    parser.skips_bad_lines = true;
    return parse_as_strings(parser, targets.size(), text);
  }
  if (format == kLibsvm) {
    LibsvmParser parser(writer, targets, rules, bit(1));
    for (size_t i = 0; i < targets.size(); ++i) parser.sources.push_back((i + bit(7) * 2) % 5);
    return run(parser, text);
  }
  layout.header = names;
  DelimitedParser parser(writer, targets, rules);
  parser.begin_file({bit(12)   ? "::"
                     : bit(13) ? ","
                               : "\t",
                     bit(14) ? '\0' : '"', bit(15) ? '\\' : '\0'},
                    layout);
  run(parser, text);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const auto schema = draw_schema(input);
  const auto writer = std::make_shared<RowWriter>(schema, input.ConsumeBool());
  const auto format = Format(input.ConsumeIntegralInRange<int>(kMultiSlot, kTable));
  const std::vector<Input> inputs = draw_inputs(input, *schema, format);
  const auto flags = input.ConsumeIntegral<uint16_t>();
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
