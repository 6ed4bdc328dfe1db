// What a cell means. Every format with names finds its cells, and leaves their meaning to this.
// docs/formats.md has the rules.
#pragma once

#include <optional>

#include "core/xxh64.h"
#include "parse/lists.h"
#include "parse/parser.h"
#include "parse/times.h"

namespace fleetfeed {

// An input, and how its cells are read.
struct Target : Input {
  bool hashed;              // Each value is text, whose XXH64 is the id.
  uint32_t column_count;    // How many columns feed it.
  std::string time_format;  // Besides ISO 8601.
  bool holds_only_times;    // Then even digits are read with that format.
  size_t index = 0;
  // Whether no setting could give another meaning to a number, or also to the text of a cell.
  bool takes_any_number = false, is_plain = false;

  bool takes_text() const { return hashed || kind == kText; }
};

// The settings of these names.
struct CellRules {
  std::optional<float> missing_value;
  std::optional<std::vector<std::string>> null_values;
  std::string list_separator;
  bool decimal_comma;
};

class CellParser : public Parser {
 public:
  // By column, the cell of a record that lacks it, such as the 5 of a folder named day=5. Columns
  // are numbered through all targets.
  std::vector<std::string> absent_cells;

  CellParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules)
      : Parser(std::move(writer), {targets.begin(), targets.end()}),
        targets_(std::move(targets)),
        rules_(std::move(rules)),
        splitter_(rules_.list_separator, rules_.decimal_comma) {
    for (Target& target : targets_) {
      target.index = &target - targets_.data();
      target.takes_any_number = !rules_.null_values && !target.holds_only_times;
      target.is_plain =
          target.takes_any_number && rules_.list_separator.empty() && !rules_.decimal_comma;
      column_count_ += target.column_count;
    }
    for (const std::string& word : rules_.null_values.value_or(std::vector<std::string>{})) {
      if (const auto number = real_of(word)) null_numbers_.push_back(*number);
    }
  }

 protected:
  // Calls add_column(target, column) for each column, which says whether the record has it.
  template <class AddColumn>
  void write_instance(AddColumn add_column) {
    instance_.clear();
    size_t column = 0;
    for (const Target& target : targets_) {
      const size_t before = instance_.count(target.kind);
      for (const size_t end = column + target.column_count; column != end; ++column) {
        if (!add_column(target, column)) add_absent(target, column);
      }
      const size_t count = instance_.count(target.kind) - before;
      if (!target.allows(count)) refuse(target, wrong_count(target) + " " + std::to_string(count));
      if (target.logkey) check_logkey(target, count);
      if (target.width == 0) instance_.lengths.push_back(count);
    }
    writer_->write(instance_.view());
  }

  // A cell may be a value, a list or missing. It must be followed by kPadding readable bytes, of
  // which the first is no part of a number. `hex` says that its ids are hexadecimal.
  [[gnu::always_inline]] void add_cell(const Target& target, std::string_view cell, bool hex) {
    if (cell.empty()) return add_missing_cell(target);
    if (!target.is_plain || !try_add_usual(target, cell, hex)) add_any_cell(target, cell, hex);
  }

  // As add_cell, but this needs no padding. `is_alone` says that its column has no other cell.
  [[gnu::noinline]] void add_any_cell(const Target& target, std::string_view cell, bool hex,
                                      bool is_alone = true) {
    if (target.kind == kText) return add_text(target, cell);
    if (!target.hashed) cell = trimmed(cell);
    if (is_null(target, cell)) return is_alone ? add_missing_cell(target) : add_missing(target);
    // A time comes first, since its blank may also be the list separator.
    const bool may_be_time = rules_.list_separator != "-" && rules_.list_separator != "/";
    if (target.kind == kId && !target.hashed && may_be_time && try_add_time(target, cell)) return;
    const bool is_printed = splitter_.split_printed(cell);
    if (!is_printed) {
      if (target.hashed && rules_.list_separator.empty()) return add_whole_word(target, cell);
      splitter_.split(cell);
    }
    if (splitter_.items().size() == 0 && is_alone) add_empty_list(target);
    for (const auto [text, is_bare] : splitter_.items()) {
      if (is_bare && is_printed) check_printed(target, text, cell);
      // Spark prints words without quotes, and null among them.
      const bool is_gap = is_printed ? is_any_case_of(text, {"none", "null", "nan", "<na>"})
                                     : text == "null" && rules_.list_separator == ",";
      if (is_bare && is_gap && target.hashed) {
        add_missing(target);
      } else {
        add_item(target, text, hex);
      }
    }
  }

  // An item of a list is a value or missing. It needs no padding.
  void add_item(const Target& target, std::string_view item, bool hex) {
    if (target.kind != kText && is_null(target, item)) return add_missing(target);
    add_value(target, item, hex);
  }

  // Text that must be one value. It needs no padding.
  void add_value(const Target& target, std::string_view value, bool hex) {
    if (target.takes_text()) return add_text(target, value);
    number_ = value;
    if (rules_.decimal_comma) use_decimal_point(target, value);
    const std::string_view number = padded(number_);
    if (!target.holds_only_times && try_add_usual(target, number, hex)) return;
    if (target.kind == kId && try_add_time(target, value)) return;
    if (target.holds_only_times) refuse(target, "time_format does not fit", value);
    if (is_any_case_of(value, {"true", "false"})) return add_integer(target, value.size() == 4);
    if (target.kind == kId && !hex && try_add_whole_float(target, number)) return;
    refuse_number(target, number, value, hex);
  }

  // The fast path, for a bare number or a word. It has the needs of add_cell.
  [[gnu::always_inline]] bool try_add_usual(const Target& target, std::string_view text, bool hex) {
    const char* at = text.data();
    const EndsAt end{at + text.size()};
    if (target.kind == kFloat) {
      float value;
      if (is_digits(text, 7)) {  // Up to seven digits are exact in a float.
        value = int32_t(value_of_digits(at, text.size()));
      } else if (read_float_in(end, at, value) != ParseStatus::kOk) {
        return false;
      }
      instance_.floats.push_back(value);
    } else if (target.takes_text()) {
      if (*at == '[' || *at == '\\') return false;
      add_text(target, text);
    } else {
      uint64_t id;
      const bool is_short = hex ? read_eight_hex_digits(text, id) : read_short_id(text, id);
      if (!is_short && (hex ? read_hex(text, id) : read_id_in(end, at, id)) != ParseStatus::kOk) {
        return false;
      }
      instance_.ids.push_back(id);
    }
    return true;
  }

  // Where text is wanted, an integer stands for its decimal digits.
  template <class Integer>
  void add_integer(const Target& target, Integer value) {
    if (target.takes_text() || !target.takes_any_number) {
      char digits[24];
      add_item(target, between(digits, std::to_chars(digits, digits + 24, +value).ptr), false);
    } else if (target.kind == kId) {
      instance_.ids.push_back(value);
    } else {
      instance_.floats.push_back(value);
    }
  }

  // From `inexact_from` on, the value's type does not hold every integer.
  void add_real(const Target& target, double value, double inexact_from) {
    constexpr double kFloatOverflow = 0x1.ffffffp127;
    for (const double null : null_numbers_) {
      if (value == null || (inexact_from < 0x1p53 && value == float(null)))
        return add_missing(target);
    }
    if (target.kind == kFloat) {
      if (std::isfinite(value) && std::abs(value) >= kFloatOverflow) {
        refuse(target, wrong_value(target, ParseStatus::kOutOfRange), text_of(value));
      }
      return instance_.floats.push_back(value);
    }
    if (std::isnan(value)) return add_missing(target);  // This is how pandas marks a gap in ids.
    if (value != std::trunc(value)) {
      refuse(target, wrong_value(target, ParseStatus::kMalformed), text_of(value));
    }
    if (std::abs(value) >= inexact_from) refuse(target, kMayBeRounded, text_of(value));
    add_integer(target, int64_t(value));
  }

  void add_missing(const Target& target) {
    if (target.width == 0 && target.unit == 0) return;
    if (target.kind != kFloat || !rules_.missing_value) refuse_missing(target);
    instance_.floats.push_back(*rules_.missing_value);
  }

  // If the cell is the slot's only one, it stands for all its values.
  void add_missing_cell(const Target& target) {
    const uint32_t count = target.column_count == 1 ? std::max(target.width, 1u) : 1;
    for (uint32_t added = 0; added < count; ++added) add_missing(target);
  }

  // Many formats write a missing list as an empty one.
  void add_empty_list(const Target& target) {
    if (target.column_count == 1 && target.width) add_missing_cell(target);
  }

  [[noreturn, gnu::cold]] void refuse(const Target& target, std::string problem,
                                      std::string_view token = {}) const {
    reject(&inputs_[target.index], std::move(problem), token);
  }

  bool has_absent_cell(size_t column) const {
    return column < absent_cells.size() && !absent_cells[column].empty();
  }

  std::vector<Target> targets_;
  const CellRules rules_;
  size_t column_count_ = 0;
  InstanceBuffer instance_;
  // Whether a hashed cell like "[a, b]" is refused. It may be a list, or a title in brackets.
  bool doubts_brackets_ = false;

 private:
  static constexpr char kMayBeRounded[] = "a float may have rounded an id as large as";

  void add_absent(const Target& target, size_t column) {
    if (!has_absent_cell(column)) return add_missing_cell(target);
    add_item(target, absent_cells[column], false);
  }

  bool is_null(const Target& target, std::string_view text) const {
    if (text.empty() || text == "\\N") return true;
    if (target.kind == kId && !target.hashed && is_any_case_of(text, {"nan"})) return true;
    if (const auto& words = rules_.null_values) {
      if (std::find(words->begin(), words->end(), text) != words->end()) return true;
      // With "-1" among them, so is the "-1.0" of a column of floats.
      const bool is_real = !target.hashed && !null_numbers_.empty() && text.find('.') != text.npos;
      return is_real && std::count(null_numbers_.begin(), null_numbers_.end(), real_of(text));
    }
    return !target.hashed && !is_digit(text[0]) &&
           is_any_case_of(text, {"na", "n/a", "#n/a", "<na>", "nat", "null", "none"});
  }

  void add_text(const Target& target, std::string_view text) {
    if (target.kind == kText) {
      append(instance_.text.extend(text.size()), text.data(), text.size());
    } else {
      instance_.ids.push_back(xxh64(text.data(), text.size(), 0));
    }
  }

  void check_printed(const Target& target, std::string_view item, std::string_view cell) const {
    if (item == "...") refuse(target, "numpy left out items of this list:", cell);
    if (target.kind == kId && !target.hashed && item.find(',') != item.npos) {
      refuse(target, "with decimal=\",\" a list of ids needs a blank after each comma:", cell);
    }
  }

  void add_whole_word(const Target& target, std::string_view cell) {
    const bool has_marks = cell.find_first_of(",'\"") != cell.npos;
    if (doubts_brackets_ && ListSplitter::is_in_brackets(cell) && has_marks) {
      refuse(target, "if this is a list, set list_separator, which splits every column:", cell);
    }
    add_text(target, cell);
  }

  bool try_add_time(const Target& target, std::string_view text) {
    std::optional<int64_t> seconds;
    const bool is_id = !target.holds_only_times && std::all_of(text.begin(), text.end(), is_digit);
    if (is_id) return false;
    if (!target.time_format.empty()) seconds = read_time(std::string(text), target.time_format);
    if (!seconds) seconds = read_iso_time(text);
    if (seconds) instance_.ids.push_back(*seconds);
    return seconds.has_value();
  }

  // pandas saves ids with gaps as 7.0, and R and Spark write large numbers with an exponent.
  bool try_add_whole_float(const Target& target, std::string_view number) {
    const bool has_exponent = number.find_first_of("eE") != number.npos;
    const bool is_decimal = number.find_first_not_of("0123456789+-.eE") == number.npos;
    if (!is_decimal || (!has_exponent && number.find('.') == number.npos)) return false;
    const double value = real_of(number).value_or(NAN);
    if (value != std::trunc(value)) return false;
    if (!has_exponent && may_group_thousands(number)) return false;
    if (std::abs(value) >= 0x1p53 || (has_exponent && may_be_abridged(number, value))) {
      refuse(target, kMayBeRounded, number);
    }
    instance_.ids.push_back(int64_t(value));
    return true;
  }

  // Such as the 12.000 of a German spreadsheet.
  static bool may_group_thousands(std::string_view number) {
    const size_t point = number.find('.');
    return point <= 3 && number[0] != '0' && number.size() == point + 4;
  }

  // Whether digits before the point may have been left out, as numpy and spreadsheets do. R and
  // Spark leave out only zeros, in round numbers such as 1e+05 and 1.2E7.
  static bool may_be_abridged(std::string_view number, double value) {
    const size_t mark = number.find_first_of("eE");
    const int digits = std::count_if(number.begin(), number.begin() + mark, is_digit);
    if (std::abs(value) < std::pow(10, digits)) return false;
    const bool is_as_written = number[mark] == 'E' || number[mark + 1] == '+';
    return !is_as_written || digits > 5 || std::abs(value) >= 1e11;
  }

  void use_decimal_point(const Target& target, std::string_view value) {
    if (value.find('.') != value.npos && !target.holds_only_times) {
      refuse(target, "with decimal=\",\" no point may be in", value);
    }
    std::replace(number_.begin(), number_.end(), ',', '.');
  }

  void check_logkey(const Target& target, size_t size) const {
    const auto* end = reinterpret_cast<const char*>(instance_.view().text.end());
    if (!is_logkey({end - size, size})) refuse(target, kWrongLogkey, {end - size, size});
  }

  [[noreturn, gnu::cold]] void refuse_number(const Target& target, std::string_view number,
                                             std::string_view value, bool hex) const {
    const char* at = number.data();
    const EndsAt end{at + number.size()};
    float real;
    uint64_t id;
    const ParseStatus status = target.kind == kFloat ? read_float_in(end, at, real)
                               : hex                 ? read_hex(number, id)
                                                     : read_id_in(end, at, id);
    const bool wants_hex = hex && target.kind == kId && status == ParseStatus::kMalformed;
    refuse(target, wants_hex ? "expected a hexadecimal id, found" : wrong_value(target, status),
           value);
  }

  [[noreturn, gnu::cold]] void refuse_missing(const Target& target) const {
    refuse(target,
           target.kind == kFloat
               ? "a value of this dense slot is missing (missing_value= stands in for one)"
               : "a value of this dense slot is missing (a slot without a shape may be empty)");
  }

  static std::optional<double> real_of(std::string_view text) {
    const std::string copy(text);
    char* end;
    const double value = strtod_l(copy.c_str(), &end, c_locale());
    return !text.empty() && end == copy.c_str() + copy.size() ? std::optional(value) : std::nullopt;
  }

  static std::string text_of(double value) {
    char text[32];
    return {text, size_t(std::snprintf(text, sizeof text, "%.15g", value))};
  }

  ListSplitter splitter_;
  std::vector<double> null_numbers_;
  std::string number_;
};

}  // namespace fleetfeed
