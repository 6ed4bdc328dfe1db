// A format with its slots and settings, and records that nearly fit them.
#pragma once

#include <array>

#include "parse/target.h"
#include "support.h"

namespace fleetfeed {

// Those from kCells on have targets, and those from kPairs on have names.
enum Format { kMultiSlot, kInstant, kCells, kPairs, kDelimited, kLibsvm, kJson, kTfRecord, kTable };

// All that a parser is told.
struct Setup {
  std::shared_ptr<const Schema> schema;
  Format format;
  uint16_t flags;  // Each bit is an option.
  size_t chunk_bytes;
  std::vector<Input> inputs;
  std::vector<Target> targets;
  // By column.
  std::vector<std::string> names, absent_cells;
  std::vector<uint8_t> choices;

  bool bit(int number) const { return flags >> number & 1; }
  bool has_number_slots() const { return format == kDelimited && bit(13); }
  std::string delimiter() const { return std::array{",", "\t", "::", " "}[flags >> 9 & 3]; }
};

inline Default draw_default(FuzzedDataProvider& input) {
  Default given{{}, input.ConsumeBool()};
  for (int left = given.is_list ? input.ConsumeIntegralInRange(0, 2) : 1; left; --left) {
    const decltype(given.values)::value_type values[] = {
        int64_t{-1}, uint64_t{UINT64_MAX}, 0.5, double{NAN}, "", "x", "1|2", "2024-02-29"};
    given.values.push_back(input.PickValueInArray(values));
  }
  return given;
}

inline Target draw_target(FuzzedDataProvider& input, const Column& column, Input field,
                          Format format) {
  auto type = column.kind == kFloat ? Target::kReal
              : column.strings      ? Target::kString
                                    : Target::kLineField;
  if (column.kind == kId) {
    type = input.PickValueInArray({Target::kInteger, Target::kTime, Target::kHashed,
                                   Target::kHashedValue, Target::kHashedText});
  }
  Target target{field, type, 1, "", false, {}, "", false, {}};
  if (type == Target::kLineField) return target;
  const auto flags = input.ConsumeIntegral<uint8_t>();
  if (column.strings && field.used) target.width = *column.strings;
  if (flags & 1 && format != kCells) target.column_count = 2;
  if (flags & 2) target.time_format = input.PickValueInArray({"%d/%m/%y %S.%f", "%Y%j", "%F%z"});
  target.holds_only_times = flags & 2 && flags & 4 && column.kind == kId && !target.takes_text();
  if (flags & 8 && type == Target::kTime) target.time_exponent = input.PickValueInArray({6, 0, -3});
  if (flags & 16) target.separator = input.PickValueInArray({"|", ",", " ", "-", "||"});
  target.skips_missing = flags & 32;
  if (flags & 64) target.default_cell = draw_default(input);
  return target;
}

// Many neighbouring cells of numbers, as the fast path for delimited text wants them.
inline void draw_number_slots(FuzzedDataProvider& input, Setup& setup) {
  std::vector<Column> columns;
  for (int runs = input.ConsumeIntegralInRange(1, 3); runs; --runs) {
    const auto flags = input.ConsumeIntegral<uint8_t>();
    const Kind kind = flags & 1 ? kFloat : kId;
    const uint32_t cells = 1 + flags / 16, width = flags & 2 ? 0 : flags & 4 ? 1 : cells;
    for (uint32_t cell = 0; cell < cells; ++cell) {
      setup.names.emplace_back(1, '0' + setup.names.size());
      setup.choices.push_back(2 * setup.names.size() + bool(flags & 8));
      if (width > 1 && cell) continue;
      columns.push_back({kind, width});
      const Input field = setup.inputs.emplace_back(Input{kind, width, 0, true, 0, false});
      const auto type = kind == kId ? Target::kInteger : Target::kReal;
      setup.targets.push_back({field, type, std::max(width, 1u), "", false, {}, "", false, {}});
      const int64_t given = input.PickValueInArray<int64_t>({0, 7, -1, int64_t{1} << 31});
      if (given) setup.targets.back().default_cell = Default{{given}, false};
    }
  }
  setup.schema = std::make_shared<Schema>(std::move(columns));
}

inline Setup draw_setup(FuzzedDataProvider& input) {
  const auto schema = draw_schema(input);
  const auto format = Format(input.ConsumeIntegralInRange<int>(kMultiSlot, kTable));
  Setup setup{schema,
              format,
              input.ConsumeIntegral<uint16_t>(),
              input.ConsumeIntegralInRange<size_t>(1, 200),
              {},
              {},
              {},
              {},
              {}};
  if (setup.has_number_slots()) {
    draw_number_slots(input, setup);
    return setup;
  }
  for (const Column& column : schema->columns) {
    const auto add = [&](Input field) {
      setup.inputs.push_back(field);
      if (format >= kCells) setup.targets.push_back(draw_target(input, column, field, format));
    };
    if (format < kPairs && input.ConsumeIntegralInRange(0, 7) == 7) {
      add({column.kind, 0, 0, false, 0, false});
    }
    const bool flag = input.ConsumeBool();
    add({column.kind, column.width, column.unit, true, flag && format == kInstant,
         flag && column.is_line_field()});
  }
  static const char* const kPaths[] = {"a",      "b",        "a.b",        "a.c",
                                       "a.keys", "a.values", "a.values.b", "A"};
  for (const Target& target : setup.targets) {
    for (uint32_t i = 0; i < target.column_count; ++i) {
      const uint8_t choice = setup.choices.emplace_back(input.ConsumeIntegral<uint8_t>());
      const std::string letter(1, 'a' + setup.names.size());
      setup.names.push_back(format == kJson ? kPaths[choice % 8] : letter);
      setup.absent_cells.push_back(choice > 250 ? "5" : "");
    }
  }
  return setup;
}

// As JSON spells it.
inline std::string draw_cell(FuzzedDataProvider& input) {
  static const char* const kNumbers[] = {"7", "-1", "0", "7.0", "0.25", "1.5E+30", "1700000000"};
  static const char* const kValues[] = {"null",
                                        "true",
                                        "NaN",
                                        "[1, null, 2.0]",
                                        "[]",
                                        R"(["x", "", "\ud83d\ude00"])",
                                        "[[1], [2]]",
                                        R"([{"b": 1}, {"B": [2]}, {}])",
                                        R"({"b": {"b": 1}, "c": 2})",
                                        R"({"keys": ["x"]})"};
  static const char* const kTexts[] = {"",
                                       "x",
                                       " é ",
                                       "1||2",
                                       "1 2",
                                       "0,5",
                                       "[np.int64(1) 'x']",
                                       "2024-02-29",
                                       "2024-02-29T10:00:00.5+01:00",
                                       "01/02/24 5.5",
                                       "2024366"};
  const int kind = input.ConsumeIntegralInRange(0, 3);
  if (kind == 3) return '"' + std::string(input.PickValueInArray(kTexts)) + '"';
  return kind == 2 ? input.PickValueInArray(kValues) : input.PickValueInArray(kNumbers);
}

// An entry of an Example, or of a SequenceExample's lists.
inline std::string draw_entry(FuzzedDataProvider& input, std::string name, std::string cell) {
  const auto field = [](int number, const std::string& bytes) {
    return std::string{char(number << 3 | 2), char(bytes.size())} + bytes;
  };
  const int kind = input.ConsumeIntegralInRange(1, 3);
  const std::string value = field(1, kind == 2 ? std::string("\0\0\x80\x3f", 4) : cell);
  const std::string feature = field(kind, input.ConsumeBool() ? value : value + value);
  const bool is_list = input.ConsumeBool();
  const std::string steps = field(1, feature) + field(1, "");
  return field(1 + is_list, field(1, field(1, name) + field(2, is_list ? steps : feature)));
}

// Every slot of numbers takes these, so that mutations start from lines that are valid.
inline std::string draw_digits(FuzzedDataProvider& input, const Setup& setup) {
  std::string record;
  for (size_t i = 0; i < setup.names.size(); ++i) {
    const auto choice = input.ConsumeIntegral<uint8_t>();
    record += (i ? setup.delimiter() : "") + std::string("908172635", choice % 10);
  }
  return record;
}

inline std::string draw_record(FuzzedDataProvider& input, const Setup& setup) {
  if (setup.has_number_slots()) return draw_digits(input, setup);
  std::string record;
  for (size_t i = 0; i < std::max(setup.inputs.size(), setup.names.size()); ++i) {
    const std::string name = i < setup.names.size() ? setup.names[i] : "", json = draw_cell(input);
    const std::string cell = json[0] == '"' ? json.substr(1, json.size() - 2) : json;
    switch (setup.format) {
      case kMultiSlot:
      case kCells:
        record += (input.ConsumeBool() ? "1 " : "2 0.123456 ") + cell + ' ';
        break;
      case kPairs:
        record += (setup.bit(1) ? cell + ':' + name : name + ':' + cell) + ' ';
        break;
      case kDelimited:
        record += (i ? setup.delimiter() : "") + (input.ConsumeBool() ? json : cell);
        break;
      case kLibsvm:
        record += (i == 0 ? "" : setup.bit(1) ? " 1:2:" : " 2:") + cell;
        break;
      case kJson:
        if (const std::string key = '"' + name.substr(0, input.ConsumeBool() ? 1 : 10) + "\":";
            record.find(key) == record.npos) {
          record += (i ? ',' : '{') + key + json;
        }
        break;
      case kTfRecord:
        record += draw_entry(input, name, cell);
        break;
      default:
        record += cell + '\n';
    }
  }
  return record + (setup.format == kJson ? "}" : "");
}

}  // namespace fleetfeed
