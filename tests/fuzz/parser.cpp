// Any file is refused, or gives rows that pass the validator and come through a shuffle unchanged.
// Rows and errors depend neither on where the text is cut, nor on the fast paths.
#include <random>

#include "parse/delimited.h"
#include "parse/instant.h"
#include "parse/json.h"
#include "parse/libsvm.h"
#include "parse/multislot.h"
#include "parse/multislot_cells.h"
#include "parse/pairs.h"
#include "parse/table.h"
#include "parse/tfrecord.h"
#include "setups.h"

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
  std::vector<uint8_t> chunk(chunk_bytes);
  for (size_t offset = 0, size; (size = packer.pack(chunk.data(), 3, chunk_bytes));
       offset += size) {
    inbox.accept(0, offset, chunk.data(), size);
  }
  REQUIRE(batch_of(inbox.finish()) == batch_of(permute(store, order, piece_starts)));
}

void check_strings(const Store& store) {
  for (const Row row : store.rows) {
    for_each_field(*store.schema, row, [&](uint32_t index, Field field) {
      const std::optional<uint32_t> width = store.schema->columns[index].strings;
      if (!width) return true;
      std::string text(field.text());
      REQUIRE(text.empty() || text.back() == kStringEnd);
      REQUIRE(*width == 0 || strings_in(text) == *width);
      std::replace(text.begin(), text.end(), kStringEnd, ' ');
      REQUIRE(is_utf8(text));
      return true;
    });
  }
}

// Gives the text a true header and footer, which no fuzzer would find.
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
  records.shrink_to_fit();
  return records;
}

// Each line is a value without padding, or null if it begins with "?". As a number, it is its first
// bytes. In a column of lists, every other row has two values.
void parse_as_table(TableParser& parser, const Setup& setup, std::string_view text) {
  const size_t rows = std::count(text.begin(), text.end(), '\n');
  std::vector<uint8_t> bytes(text.size() - rows), words(8 * rows), halves(4 * rows);
  std::vector<int64_t> ends{0}, offsets{0};
  const auto valid = std::make_unique<bool[]>(rows);
  for (size_t row = 0, size; row < rows; ++row, text.remove_prefix(size + 1)) {
    size = text.find('\n');
    append(bytes.data() + ends.back(), text.data(), size);
    append(&words[8 * row], text.data(), std::min<size_t>(size, 8));
    append(&halves[4 * row], text.data(), std::min<size_t>(size, 4));
    valid[row] = text[0] != '?';
    ends.push_back(ends.back() + size);
    offsets.push_back((row + 1) / 2 * 2);
  }
  std::vector<TableColumn> columns;
  for (const uint8_t choice : setup.choices) {
    const auto type = TableColumn::Type(choice % (TableColumn::kDecimal + 1));
    const auto& numbers = type == TableColumn::kFloat32 ? halves : words;
    columns.push_back({type, (type >= TableColumn::kString ? bytes : numbers).data(), ends.data(),
                       valid.get(), choice & 128 ? offsets.data() : nullptr,
                       choice & 64 ? 1'000'000'000 : 1});
  }
  parser.parse(columns, rows);
}

template <class Base>
struct Tunable : Base {
  using Base::Base;

  void shun_fast_paths() {
    for (Target& target : this->targets_) target.is_plain = target.takes_any_number = false;
  }
};

// Returns the errors. With a `cut`, it takes the text in two parts, and without the fast paths.
std::vector<BadLine> parse(const Setup& setup, std::shared_ptr<RowWriter> writer,
                           std::string_view text, std::optional<size_t> cut) {
  std::vector<BadLine> errors;
  const auto run = [&](auto& parser, std::string_view data, size_t first_size) {
    parser.skips_bad_lines = !setup.bit(0);
    Parsed done{0, 0};
    for (const size_t end : {first_size, data.size()}) {
      const auto note = [&](const BadLine& bad) { errors.emplace_back(bad).line += done.lines; };
      try {
        const Parsed parsed = parser.parse(data.substr(done.bytes, end - done.bytes));
        for (const BadLine& bad : std::exchange(parser.skipped, {})) note(bad);
        done = parsed;
      } catch (const BadLine& last) {
        for (const BadLine& bad : parser.skipped) note(bad);
        return note(last);
      }
    }
  };
  const auto tuned = [&](auto&& parser) -> auto& {
    parser.absent_cells = setup.absent_cells;
    if (cut) parser.shun_fast_paths();
    return parser;
  };
  const size_t first_lines = cut ? text.find('\n', *cut) + 1 : 0;
  const auto run_lines = [&](auto&& parser) { run(tuned(parser), text, first_lines); };

  const Format format = setup.format;
  const std::vector<Target>& targets = setup.targets;
  const bool option = setup.bit(1);
  CellRules rules{{}, setup.bit(2) ? " " : setup.bit(3) ? "|" : "", setup.bit(4)};
  if (setup.bit(5)) rules.null_values = {"-1", "x"};
  if (format == kMultiSlot) {
    MultiSlotParser parser(writer, setup.inputs, option);
    parser.uses_avx2 = !cut;
    run(parser, text, first_lines);
  } else if (format == kInstant) {
    const std::vector<char> unpadded(text.begin(), text.end() - 1);
    InstantParser(writer, setup.inputs).parse({unpadded.data(), unpadded.size()}, SIZE_MAX);
  } else if (format == kCells) {
    run_lines(Tunable<MultiSlotCellParser>(writer, targets, rules, option));
  } else if (format == kPairs) {
    run_lines(Tunable<PairsParser>(writer, targets, rules, setup.names, option));
  } else if (format == kJson) {
    rules.decimal_comma = false;
    run_lines(Tunable<JsonParser>(writer, targets, rules, setup.names));
  } else if (format == kLibsvm) {
    Tunable<LibsvmParser> parser(writer, targets, rules, option);
    for (const uint8_t choice : setup.choices) parser.sources.push_back(choice % 6 - 1);
    run_lines(parser);
  } else if (format == kDelimited) {
    Layout layout{setup.names.size(), {},           setup.names, option,
                  setup.bit(6),       setup.bit(7), setup.bit(8)};
    for (const uint8_t choice : setup.choices) {
      layout.sources.emplace_back(int(choice / 2 % (layout.cell_count + 1)) - 1, choice & 1);
    }
    Tunable<DelimitedParser> parser(writer, targets, rules);
    parser.uses_avx2 = !cut;
    parser.begin_file({setup.delimiter(), setup.bit(11) ? '\0' : '"', setup.bit(12) ? '\\' : '\0'},
                      layout);
    run_lines(parser);
  } else if (format == kTfRecord) {
    const std::vector<char> records = as_records(text);
    REQUIRE(find_record({records.data(), records.size()}) == 0);
    Tunable<TfRecordParser> parser(writer, targets, rules, setup.names);
    run(tuned(parser), {records.data(), records.size()}, cut.value_or(0));
  } else {
    Tunable<TableParser> parser(writer, targets, rules);
    parser.skips_bad_lines = true;
    parse_as_table(tuned(parser), setup, text);
    errors = parser.skipped;
  }
  return errors;
}

// The rows and the errors.
std::string outcome(const Setup& setup, std::shared_ptr<RowWriter> writer, std::string_view text,
                    std::optional<size_t> cut) {
  std::string result;
  try {
    for (const BadLine& bad : parse(setup, writer, text, cut)) {
      result += std::to_string(bad.line) + std::to_string(bad.input) + bad.problem + bad.token;
    }
  } catch (const BadLine&) {  // From a default that does not fit, or from a binary record.
  }
  for (const Row row : writer->written().rows) validate(*setup.schema, row);
  return result + batch_of(writer->written());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const Setup setup = draw_setup(input);
  // Blank lines may come first, since MultiSlot's fast paths are not used at the start of a text.
  const std::string blank(setup.format == kMultiSlot && !setup.bit(14) ? 32 : 0, '\n');
  const std::string lines = blank + input.ConsumeRemainingBytesAsString() + '\n';
  // The padding is no longer than promised, and is all digits, so that reading on into it shows.
  std::vector<char> padded_text(lines.size() + kPadding, '7');
  std::copy(lines.begin(), lines.end(), padded_text.begin());
  const std::string_view text(padded_text.data(), lines.size());

  check_numbers(text.data() + blank.size());
  const auto new_writer = [&] { return std::make_shared<RowWriter>(setup.schema, setup.bit(15)); };
  const auto writer = new_writer();
  REQUIRE(outcome(setup, writer, text, {}) ==
          outcome(setup, new_writer(), text, (blank.size() + setup.chunk_bytes - 1) % text.size()));
  if (setup.format >= kCells) check_strings(writer->written());
  check_shuffle(writer->written(), setup.chunk_bytes);
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Some inputs start afresh from plausible records, which mutations alone take minutes to find.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (seed % 4) return LLVMFuzzerMutate(data, size, max_size);
  std::vector<uint8_t> noise(256);
  std::generate(noise.begin(), noise.end(), std::minstd_rand(seed));
  FuzzedDataProvider input(noise.data(), noise.size());
  const Setup setup = draw_setup(input);
  const std::string tail(noise.begin() + input.remaining_bytes(), noise.end());  // Read backwards.
  std::string fresh = draw_record(input, setup);
  if (setup.format != kTfRecord) fresh += '\n' + draw_record(input, setup);
  fresh += tail;
  return fresh.copy(reinterpret_cast<char*>(data), max_size);
}
