// Reads the cells of one slot in a request, as the parser of its files' format read them.
#pragma once

#include "core/fields.h"
#include "parse/cells.h"
#include "parse/request_values.h"

namespace fleetfeed {

// The rows pile up in `values()`. It throws BadLine.
class RequestParser : public CellParser {
 public:
  RequestParser(Target target, CellRules rules, Reading reading)
      : CellParser(nullptr, {std::move(target)}, std::move(rules)), reading_(std::move(reading)) {
    if (reading_.in_hex.size() != column_count_) throw std::invalid_argument("a base is missing");
    targets_[0].minds_gaps = reading_.minds_gaps;
    is_nan_null_ = is_among_null_values("NaN");  // JSON has no other spelling.
    for (const char* nan : {"nan", "NAN"}) is_nan_null_ |= is_bare() && is_among_null_values(nan);
  }

  const Target& target() const { return targets_[0]; }
  const InstanceBuffer& values() const { return instance_; }
  void clear() { begin_instance(); }
  bool refuses_nan() const { return has_other_gaps() && reading_.has_nan == false; }
  void free_memory() { instance_ = {}; }

  // Calls add_column(column) for each of the slot's columns, which must call `add` or `add_list`.
  template <class AddColumn>
  void add_row(size_t row, AddColumn add_column) {
    const size_t before = instance_.count(target().kind);
    line_ = row;
    add_slots(0, 1, [&](const Target&, size_t column) {
      is_whole_cell_ = false;
      form_ = reading_.in_hex[column] ? Form::kHex : is_bare() ? Form::kBare : Form::kString;
      add_column(column);
      return true;
    });
    if (reading_.drops_zeros && target().is_ragged()) drop_zeros_from(before);
  }

  void add(const Value& cell) {
    // TFRecord has only lists, so there a null word or a NaN is a missing item.
    is_whole_cell_ = reading_.source != Source::kTfRecord || cell.type <= Value::kGap;
    is_text(cell) ? add_text_cell(cell) : add_typed(cell);
  }

  void add_list(Span<Value> items) {
    const Source source = reading_.source;
    if (items.size() == 0) return add_no_items();
    // These formats cannot tell a list of one from a cell.
    const bool is_cell = source == Source::kTokens || source == Source::kTfRecord;
    if (is_cell && items.size() == 1) return add(*items.first);
    for (const Value& item : items) is_text(item) ? add_text_item(item) : add_typed(item);
  }

  // What follows is a shortcut for the values that no rule gives another meaning.
  enum Usual { kNone, kIds, kFloats, kWords };

  Usual usual() const {
    const Target& slot = target();
    if (!slot.takes_any_number || reading_.drops_zeros || column_count_ != 1) return kNone;
    if (slot.is_hashed() && slot.is_plain && reading_.takes_text) return kWords;
    return slot.type == Target::kReal ? kFloats : slot.type == Target::kInteger ? kIds : kNone;
  }

  // Adds a row if value_at(i) is usual for each i below `count`, and otherwise nothing.
  template <Usual kUsual, class ValueAt>
  [[gnu::always_inline]] bool try_add_row(size_t count, ValueAt value_at) {
    const Target& slot = target();
    if (slot.width ? count != slot.width : !count && slot.default_count) return false;
    auto& buffer = buffer_for<kUsual>();
    auto* const out = buffer.extend(count);
    for (size_t i = 0; i < count; ++i) {
      if (!read_usual<kUsual>(value_at(i), out[i]))
        return buffer.truncate(buffer.size() - count), false;
    }
    if (!slot.width) instance_.lengths.push_back(count);
    return true;
  }

  // For a slot of one value: adds as many of these rows as are usual, and returns how many.
  template <Usual kUsual, class ValueAt>
  size_t add_usual_singles(size_t rows, ValueAt value_at) {
    auto& buffer = buffer_for<kUsual>();
    auto* const out = buffer.extend(rows);
    size_t done = 0;
    while (done < rows && read_usual<kUsual>(value_at(done), out[done])) ++done;
    buffer.truncate(buffer.size() - rows + done);
    return done;
  }

 private:
  template <Usual kUsual>
  auto& buffer_for() {
    if constexpr (kUsual == kFloats) {
      return instance_.floats;
    } else {
      return instance_.ids;
    }
  }

  template <Usual kUsual, class T>
  [[gnu::always_inline]] bool read_usual(const Value& value, T& out) const {
    if constexpr (kUsual == kWords) {
      const std::string_view word = value.text;
      if (value.type != Value::kString || word.empty() || !is_ordinary(word)) return false;
      out = xxh64(word.data(), word.size(), 0);
      return reading_.source != Source::kTokens || std::none_of(word.begin(), word.end(), is_blank);
    } else if (value.type == Value::kSigned) {
      out = value.integer;
      return true;
    } else if constexpr (kUsual == kFloats) {
      out = value.real;
      const bool is_real = value.type == Value::kFloat64 || value.type == Value::kFloat32;
      return is_real && (out == value.real || (std::isfinite(out) && !is_halfway(value.real)));
    }
    return false;
  }

  // As Python and most loggers print it. Older compilers have no std::to_chars for floats.
  static std::string shortest_text_of(double value) {
    char text[32];
    for (int digits = 15;; ++digits) {
      std::replace(text, text + std::snprintf(text, sizeof text, "%.*g", digits, value), ',', '.');
      if (digits == 17 || read_double(text) == value) return text;
    }
  }

  // Between two float32s.
  static bool is_halfway(double value) {
    const double nearest = float(value), beyond = 2 * value - nearest;
    return nearest != value && beyond == float(beyond) && std::isfinite(nearest);
  }

  static bool is_text(const Value& value) {
    return value.type == Value::kString || value.type == Value::kBinary;
  }

  bool is_bare() const {
    return reading_.source == Source::kCsv || reading_.source == Source::kTokens;
  }

  void add_typed(const Value& value) {
    const Target& slot = target();
    if (slot.takes_text() && value.type > Value::kGap) require_one_spelling(value);
    switch (value.type) {
      case Value::kBool:
      case Value::kSigned:
        return add_integer(slot, value.integer);
      case Value::kUnsigned:
        return add_integer(slot, uint64_t(value.integer));
      case Value::kFloat32:
        return add_number(value.real, true);
      case Value::kFloat64:
        return add_number(value.real, false);
      case Value::kTime:
        return add_time(slot, value.integer);
      case Value::kDecimal:
        return add_decimal(slot, value.text);
      case Value::kGap:
        return add_gap();
      default:
        return add_missing(slot);
    }
  }

  void require_one_spelling(const Value& value) const {
    if (reading_.source == Source::kPlain) {
      refuse(target(), "the slot is hashed or holds strings, so each value must be a string");
    }
    const bool is_integer = value.type == Value::kSigned || value.type == Value::kUnsigned;
    if (is_bare() && target().keeps_blanks() && !is_integer) {
      refuse(target(),
             "the slot takes its text as it was spelt, which only a string or an integer tells");
    }
  }

  void add_number(double value, bool is_single) {
    const Target& slot = target();
    const bool was_text = is_bare() || reading_.source == Source::kJson;
    if (was_text && is_nan_null_ && std::isnan(value)) return add_missing(slot);
    if (std::isnan(value) && refuses_nan()) {
      refuse(slot,
             "training had no NaN, and this may stand for a missing value: pass None for one, or "
             "the text "
             "\"nan\"");
    }
    if (slot.type != Target::kReal) return add_real(slot, value, is_single ? 0x1p24 : 0x1p53);
    // A float32 of the files may have been widened on its way here.
    if (!was_text || !is_halfway(value))
      return add_real(slot, value, float(value) == value ? 0x1p24 : 0x1p53);
    // Its digits in the file lay to one side, and were rounded that way.
    add_item(slot, shortest_text_of(value), Form::kNumber);
  }

  void add_gap() {
    const Target& slot = target();
    if (has_other_gaps() && reading_.has_nan.value_or(!slot.default_count)) {
      refuse(slot, "in pandas a NaN may be a value or a missing one: pass the column as a list");
    }
    // Such a slot took no missing value, so its files had a NaN.
    if (slot.type == Target::kReal && !slot.is_ragged() && !slot.default_count)
      return add_number(NAN, false);
    add_missing(slot);
  }

  // Whether it holds floats, and takes a missing one as something else than NaN.
  bool has_other_gaps() const {
    const Target& slot = target();
    if (slot.type != Target::kReal) return false;
    return slot.default_count ? !std::isnan(load<float>(slot.default_bytes.data()))
                              : slot.is_ragged();
  }

  void add_no_items() {
    const Target& slot = target();
    const Source source = reading_.source;
    if (source == Source::kCsv && slot.is_ragged() && slot.default_count) {
      refuse(slot,
             "CSV has an empty list as an empty cell, which takes the default, or as \"[]\", which "
             "does not: pass None or that text");
    }
    const bool is_missing = source == Source::kTokens ||
                            (source == Source::kCsv && column_count_ > 1) ||
                            (source == Source::kTfRecord && !slot.is_ragged());
    is_missing ? add_missing_cell(slot) : add_empty_list(slot);
  }

  void add_text_cell(const Value& cell) {
    const Target& slot = target();
    if (!reading_.takes_text) refuse(slot, "expected a number, a time or a list, found", cell.text);
    switch (reading_.source) {
      case Source::kCsv:
        return add_bare_cell(without_loose_blanks(cell.text));
      case Source::kTokens:
        return add_bare_cell(token_of(cell.text));
      case Source::kTfRecord:
        if (!cell.text.empty() && slot.separator.empty()) return add_text_item(cell);
        break;
      case Source::kPlain:
        return add_plain_word(cell.text);
      default:
        break;
    }
    if (!try_add_opaque(cell)) add_string_cell(slot, cell.text);
  }

  void add_text_item(const Value& item) {
    const Target& slot = target();
    if (reading_.source == Source::kPlain) return add_plain_word(item.text);
    if (reading_.source == Source::kTokens) {
      return add_any_cell(slot, token_of(item.text), form_, false);
    }
    if (reading_.source != Source::kCsv) {
      if (!try_add_opaque(item)) add_item(slot, item.text, Form::kString);
      return;
    }
    // Without a separator, a list was printed, and its words stood in quotes.
    if (slot.separator.empty()) {
      return add_item(slot, item.text, slot.takes_text() ? Form::kString : form_);
    }
    if (item.text.find(slot.separator) != item.text.npos && slot.type != Target::kTime) {
      refuse(slot,
             "an item of a list holds the separator, so pass the cell as its text:", item.text);
    }
    add_item(slot, slot.type == Target::kString ? item.text : trimmed(item.text), form_);
  }

  void add_bare_cell(std::string_view text) {
    is_whole_cell_ = false;
    add_cell(target(), target().takes_text() ? text : padded(scratch_ = text), form_);
  }

  std::string_view without_loose_blanks(std::string_view text) const {
    const Target& slot = target();
    if (slot.type == Target::kString && !reading_.is_spaced) return text;
    const std::string_view inner = trimmed(text);
    if (slot.type == Target::kHashedText && inner.size() != text.size() && slot.separator.empty()) {
      refuse(slot,
             "CSV keeps the blanks around a cell only in quotes: strip them, or put the cell in a "
             "list to keep them:",
             text);
    }
    return inner;
  }

  std::string_view token_of(std::string_view text) const {
    const std::string_view token = trimmed(text);
    if (std::any_of(token.begin(), token.end(), is_blank)) {
      refuse(target(), "blanks parted the values in the files, so pass a list in place of", text);
    }
    return token;
  }

  // Bytes that are no text are the value as they stand.
  bool try_add_opaque(const Value& value) {
    const Target& slot = target();
    const std::string_view bytes = value.text;
    const bool is_binary = reading_.source == Source::kTable && value.type == Value::kBinary;
    const bool is_record = reading_.source == Source::kTfRecord;
    if (is_record ? !slot.is_hashed() || is_utf8(bytes) : !is_binary || !is_opaque(slot, bytes)) {
      return false;
    }
    slot.is_hashed() ? add_bytes(slot, bytes) : add_value(slot, bytes, Form::kString);
    return true;
  }

  void add_plain_word(std::string_view word) {
    const Target& slot = target();
    if (word.empty() && (slot.is_ragged() || slot.type != Target::kString))
      return add_missing(slot);
    if (!slot.takes_text()) refuse(slot, "expected a number, found the text", word);
    if (!slot.is_hashed()) return add_value(slot, word, Form::kString);
    add_bytes(slot, slot.keeps_blanks() ? word : trimmed(word));
  }

  // As a RowWriter does.
  void drop_zeros_from(size_t first) {
    const auto drop = [&](auto& buffer, auto is_zero) {
      auto* const end = buffer.extend(0);
      auto* const start = end - (buffer.size() - first);
      buffer.truncate(first + (std::remove_if(start, end, is_zero) - start));
      if (buffer.size() == first) buffer.push_back(0);
      instance_.lengths.extend(0)[-1] = buffer.size() - first;
    };
    if (target().kind == kId) drop(instance_.ids, [](uint64_t id) { return id == 0; });
    if (target().kind == kFloat) drop(instance_.floats, is_negligible);
  }

  const Reading reading_;
  bool is_nan_null_ = false;
  Form form_ = Form::kString;  // Of the column that is being read.
  std::string scratch_;
};

}  // namespace fleetfeed
