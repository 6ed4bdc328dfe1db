// What one value means to its slot: an id, a float, a time, a hash or a string, or a missing one.
#pragma once

#include <array>

#include "core/strings.h"
#include "parse/decimals.h"
#include "parse/target.h"
#include "parse/times.h"

namespace fleetfeed {

class ValueParser : public Parser {
 protected:
  static constexpr size_t kNoGap = SIZE_MAX;

  ValueParser(std::shared_ptr<RowWriter> writer, const std::vector<Target>& targets,
              bool decimal_comma)
      : Parser(std::move(writer), {targets.begin(), targets.end()}),
        decimal_comma_(decimal_comma) {}

  void use_null_values(std::optional<std::vector<std::string>> words) {
    null_values_ = std::move(words);
    for (const std::string& word : null_values_.value_or(std::vector<std::string>{})) {
      if (const auto number = read_double(word)) null_numbers_.push_back(*number);
    }
  }

  // An item of a list is a value or missing. It needs no padding.
  void add_item(const Target& target, std::string_view item, Form form) {
    if (!target.keeps_blanks()) item = trimmed(item);
    if (is_null(target, item, form)) return add_missing(target);
    add_value(target, item, form);
  }

  // Text that must be one value. It needs no padding.
  void add_value(const Target& target, std::string_view value, Form form) {
    if (target.takes_text()) return add_word(target, value, form);
    if (target.type == Target::kTime && try_add_time(target, value)) return;
    number_ = value;
    if (decimal_comma_ && form != Form::kNumber && !use_decimal_point()) {
      if (target.type == Target::kInteger && try_add_time(target, value)) return;
      refuse(target, "with decimal=\",\" no point may be in", value);
    }
    const std::string_view number = padded(number_);
    if (!target.holds_only_times && try_add_usual(target, number, form)) return;
    if (target.type == Target::kInteger && try_add_time(target, value)) return;
    if (target.holds_only_times) refuse(target, "time_format does not fit", value);
    if (target.type == Target::kTime) return add_counted_time(target, number);
    if (const auto truth = read_truth(value)) return add_integer(target, *truth);
    if (target.type == Target::kInteger && form != Form::kHex && !may_group_thousands(number)) {
      if (const auto whole = read_whole_float(number)) return add_whole(target, number, *whole);
    }
    refuse_number(target, number, value, form == Form::kHex);
  }

  // The fast path, for a bare number or an ordinary word. A number must be followed by kPadding
  // readable bytes, of which the first is no part of it.
  [[gnu::always_inline]] bool try_add_usual(const Target& target, std::string_view text,
                                            Form form) {
    if (target.type == Target::kReal) {
      float value;
      if (!read_bare_float(text, value)) return false;
      add_float(target, value);
    } else if (target.type == Target::kInteger) {
      uint64_t id;
      if (!read_bare_id(text, form == Form::kHex, id)) return false;
      instance_.ids.push_back(id);
    } else if (target.takes_text() && is_ordinary(text)) {
      add_bytes(target, text);
    } else {
      return false;
    }
    return true;
  }

  // Where text is wanted, an integer stands for its decimal digits.
  template <class Integer>
  void add_integer(const Target& target, Integer value) {
    if (target.type == Target::kInteger && target.takes_any_number) {
      instance_.ids.push_back(value);
    } else if (target.type == Target::kReal && target.takes_any_number) {
      instance_.floats.push_back(value);
    } else {
      char digits[24];
      const char* const end = std::to_chars(digits, digits + 24, +value).ptr;
      add_item(target, between(digits, end), Form::kNumber);
    }
  }

  // From `inexact_from` on, the value's type does not hold every integer.
  void add_real(const Target& target, double value, double inexact_from) {
    constexpr double kFloatOverflow = 0x1.ffffffp127;
    const bool is_single = inexact_from < 0x1p53;
    for (const double null : null_numbers_) {
      if (value == null || (is_single && value == float(null))) return add_missing(target);
    }
    if (target.type == Target::kReal) {
      if (std::isfinite(value) && std::abs(value) >= kFloatOverflow) {
        refuse(target, wrong_value(target, ParseStatus::kOutOfRange), text_of(value));
      }
      return add_float(target, value);
    }
    if (std::isnan(value)) return add_missing(target);  // This is how pandas marks a gap in ids.
    // A double holds a time to the microsecond, whatever its unit.
    const bool is_counted_time = target.time_exponent && !target.holds_only_times;
    if (std::abs(value) >= inexact_from && (is_single || !is_counted_time)) {
      refuse(target, kMayBeRounded, text_of(value));
    }
    if (is_counted_time) return add_counted_time(target, value);
    if (value != std::trunc(value)) refuse_fraction(target, text_of(value));
    add_integer(target, int64_t(value));
  }

  // A number that was saved with all its digits.
  void add_decimal(const Target& target, std::string_view text) {
    const std::optional<Scaled> number = read_decimal(text, 0);
    if (target.type == Target::kReal || target.time_exponent || !number) {
      return add_item(target, text, Form::kNumber);
    }
    if (!number->is_exact) refuse_fraction(target, text);
    if (number->floor < 0 && number->floor >= INT64_MIN) {
      add_integer(target, int64_t(number->floor));
    } else if (number->floor >= 0 && number->floor <= UINT64_MAX) {
      add_integer(target, uint64_t(number->floor));
    } else if (text.find_first_of("eE") == text.npos) {
      add_item(target, text.substr(0, text.find('.')), Form::kNumber);
    } else {
      refuse(target, wrong_value(target, ParseStatus::kOutOfRange), text);
    }
  }

  // A slot of ids takes a time as its seconds.
  void add_time(const Target& target, __int128_t micros) {
    const bool is_time = target.type == Target::kTime;
    if (!is_time && target.type != Target::kInteger) {
      refuse(target, "the column holds times, which need a slot of the type \"time\"");
    }
    const __int128_t value = is_time ? micros : floor_divided(micros, kMicrosPerSecond);
    if (value != int64_t(value)) refuse(target, "64 bits cannot hold the microseconds of the time");
    if (!is_time && value * kMicrosPerSecond != micros) cut_times[target.index] = true;
    instance_.ids.push_back(int64_t(value));
  }

  // Bytes that are the value as they stand.
  void add_bytes(const Target& target, std::string_view bytes) {
    if (target.kind == kId) return instance_.ids.push_back(xxh64(bytes.data(), bytes.size(), 0));
    if (target.type == Target::kLineField && instance_.text.size() != text_start_) {
      refuse(target, "expected one value, found another:", bytes);
    }
    append(instance_.text.extend(bytes.size()), bytes.data(), bytes.size());
    if (target.type == Target::kString) instance_.text.push_back(kStringEnd);
  }

  void add_missing(const Target& target) {
    if (is_whole_cell_) return add_missing_cell(target);
    if (target.skips_missing && target.has_lists()) return;
    if (target.default_count == 1) return add_default(target);
    if (!target.is_ragged()) refuse_missing(target);
    note_gap(target);
  }

  // If the cell is the slot's only one, a default of one value stands for each of its values.
  void add_missing_cell(const Target& target) {
    if (target.default_count == 0) {
      if (!target.is_ragged()) refuse_missing(target);
      if (target.column_count > 1 && !target.skips_missing) note_gap(target);
      return;
    }
    const bool fills = target.default_count == 1 && target.column_count == 1 && target.width;
    for (uint32_t left = fills ? target.width : 1; left; --left) add_default(target);
  }

  void note_gap(const Target& target) {
    if (target.minds_gaps) gap_at_ = std::min(gap_at_, instance_.count(target.kind));
  }

  void add_default(const Target& target) {
    const std::string& bytes = target.default_bytes;
    append(instance_.extend(target.kind, bytes.size()), bytes.data(), bytes.size());
  }

  bool is_among_null_values(std::string_view text) const {
    return null_values_ && std::count(null_values_->begin(), null_values_->end(), text);
  }

  bool is_null(const Target& target, std::string_view text, Form form) const {
    if (target.type == Target::kLineField) return false;
    const bool is_as_saved = target.type == Target::kString && form == Form::kString;
    if (!is_as_saved && (text.empty() || text == "\\N")) return true;
    const bool holds_integers = target.kind == kId && !target.takes_text();
    if (holds_integers && is_any_case_of(text, {"nan"})) return true;
    if (null_values_) {
      if (is_among_null_values(text)) return true;
      // With "-1" among them, so is the "-1.0" of a column of floats.
      if (target.takes_text() || null_numbers_.empty()) return false;
      const size_t point = text.find(decimal_comma_ && form != Form::kNumber ? ',' : '.');
      if (point == text.npos) return false;
      std::string number(text);
      number[point] = '.';
      return std::count(null_numbers_.begin(), null_numbers_.end(), read_double(number));
    }
    return !target.takes_text() && !is_digit(text[0]) &&
           is_any_case_of(text, {"na", "n/a", "#n/a", "<na>", "nat", "null", "none"});
  }

  bool try_add_time(const Target& target, std::string_view text) {
    if (!target.holds_only_times && std::all_of(text.begin(), text.end(), is_digit)) return false;
    std::optional<int64_t> micros;
    if (!target.time_format.empty()) micros = read_time(std::string(text), target.time_format);
    if (!micros) micros = read_iso_time(text);
    if (micros) add_time(target, *micros);
    return micros.has_value();
  }

  [[noreturn, gnu::cold]] void refuse(const Target& target, std::string problem,
                                      std::string_view token = {}) const {
    reject(&inputs_[target.index], std::move(problem), token);
  }

  [[noreturn, gnu::cold]] void refuse_missing(const Target& target) const {
    refuse(target, "a value of this dense slot is missing (Slot(..., default=) stands in for one)");
  }

  // Whether it is ASCII that cannot be a list, a missing value, a float or a truth value.
  static bool is_ordinary(std::string_view text) {
    const char first = text.front(), last = text.back();
    if (first == '[' || first == '\\' || first <= ' ' || last <= ' ') return false;
    bool has_marks = false;
    for (const char letter : text) has_marks |= kMarks[uint8_t(letter)];
    return !has_marks && (text.size() - 4 > 1 || !read_truth(text));
  }

  const bool decimal_comma_;
  InstanceBuffer instance_;
  // Whether the number that is being read is all of its cell, which a NaN then makes missing.
  bool is_whole_cell_ = false;
  size_t gap_at_ = kNoGap;  // Where the slot that is being read first left an item out.
  size_t text_start_ = 0;   // Where its text begins.

 private:
  static constexpr char kMayBeRounded[] = "a float may have rounded an integer as large as";

  [[gnu::always_inline]] void add_float(const Target& target, float value) {
    if (__builtin_expect(value != value, 0)) nans[target.index] = true;
    instance_.floats.push_back(value);
  }

  static std::optional<bool> read_truth(std::string_view text) {
    if (!is_any_case_of(text, {"true", "false"})) return {};
    return text.size() == 4;
  }

  static constexpr std::array<bool, 256> kMarks = [] {
    std::array<bool, 256> marks{};
    for (size_t byte = 0; byte < 256; ++byte)
      marks[byte] = byte > 127 || byte == '.' || byte == '+';
    return marks;
  }();

  // One value must not get two ids, so text that may spell another is hashed only when told how.
  void add_word(const Target& target, std::string_view word, Form form) {
    const bool checks_spelling = target.is_hashed() && target.type != Target::kHashedText;
    if ((checks_spelling || target.type == Target::kString) && !is_utf8(word)) {
      refuse(target,
             checks_spelling ? "this is not UTF-8, so it would not get the id that it has there "
                               "(convert the file, or hash its bytes with hashed=\"text\"):"
                             : "a string must be UTF-8 (convert the file), and this is not:",
             word);
    }
    const bool is_known_word = form == Form::kString && target.type == Target::kHashed;
    if (!checks_spelling || is_known_word || form == Form::kNumber) return add_bytes(target, word);
    const std::optional<bool> truth = read_truth(word);
    const std::optional<__int128_t> whole = truth ? std::nullopt : whole_float_in(word);
    if (!truth && !whole) return add_bytes(target, word);
    if (target.type == Target::kHashed) {
      refuse(target,
             "this may be a word, or a value that is spelt otherwise elsewhere (hashed=\"text\" "
             "hashes it as it stands; hashed=\"value\" hashes 7.0 as 7 and true as 1):",
             word);
    }
    if (truth) return add_integer(target, *truth);
    if (may_group_thousands(number_)) refuse(target, "this may be a number of thousands:", word);
    add_whole(target, number_, *whole);
  }

  // It leaves the number in `number_`. A hexadecimal id such as 12e4 is none.
  std::optional<__int128_t> whole_float_in(std::string_view word) {
    if (word.empty() || (!is_digit(word[0]) && word[0] != '-')) return {};
    number_ = word;
    if (decimal_comma_) use_decimal_point();
    return number_.find_first_of(".+") == number_.npos ? std::nullopt : read_whole_float(number_);
  }

  void add_whole(const Target& target, std::string_view number, __int128_t value) {
    if (may_be_rounded(number, value)) refuse(target, kMayBeRounded, number);
    add_integer(target, int64_t(value));
  }

  // Returns whether the number had no point before.
  bool use_decimal_point() {
    const bool had_point = number_.find('.') != number_.npos;
    std::replace(number_.begin(), number_.end(), ',', '.');
    return !had_point;
  }

  // Nanoseconds are cut off, as in a timestamp. A fraction is rounded, as it was a float's.
  void add_counted_time(const Target& target, std::string_view number) {
    const std::optional<Scaled> tenths = read_decimal(number, target.time_exponent.value_or(0) + 1);
    if (!tenths) refuse(target, "expected a time, found", number);
    if (!target.time_exponent) {
      refuse(
          target,
          "a number is a time only with the slot's unit= \"s\", \"ms\", \"us\" or \"ns\" (or with "
          "a time_format, if it spells a date):",
          number);
    }
    const __int128_t micros =
        floor_divided(tenths->floor + (*target.time_exponent < 0 ? 0 : 5), 10);
    if (!is_in_calendar(micros)) refuse(target, kOtherUnit, number);
    add_time(target, micros);
  }

  void add_counted_time(const Target& target, double count) {
    const int exponent = *target.time_exponent;
    const long double scale = kPowersOfTen[std::abs(exponent)];
    const long double micros = std::floor(exponent < 0 ? count / scale : count * scale + 0.5L);
    if (std::abs(micros) > 0x1p62 || !is_in_calendar(int64_t(micros))) {
      refuse(target, kOtherUnit, text_of(count));
    }
    add_time(target, int64_t(micros));
  }

  static constexpr char kOtherUnit[] = "in the slot's unit, no year from 1 to 9999 has the time";

  [[noreturn, gnu::cold]] void refuse_fraction(const Target& target, std::string_view text) const {
    if (target.type == Target::kInteger) {
      refuse(target, wrong_value(target, ParseStatus::kMalformed), text);
    }
    refuse(target,
           target.takes_text() ? "a fraction has no one spelling, so it needs a float32 slot:"
                               : "a number is a time only with the slot's unit=:",
           text);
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

  std::optional<std::vector<std::string>> null_values_;
  std::vector<double> null_numbers_;
  std::string number_;
};

}  // namespace fleetfeed
