// What a cell means: a value, a list of them, or a slot's default. Every format with names finds
// its cells, and leaves their meaning to this. docs/formats.md has the rules.
#pragma once

#include "parse/lists.h"
#include "parse/values.h"

namespace fleetfeed {

class CellParser : public ValueParser {
 public:
  // By column, the cell of a record that lacks it, such as the 5 of a folder named day=5. Columns
  // are numbered through all targets.
  std::vector<std::string> absent_cells;

  // Throws BadLine if a default does not fit its slot.
  CellParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules)
      : ValueParser(std::move(writer), targets, rules.decimal_comma),
        targets_(std::move(targets)),
        has_list_separator_(!rules.list_separator.empty()),
        splitter_(rules.decimal_comma) {
    const auto lists = std::count_if(targets_.begin(), targets_.end(),
                                     [](const Target& target) { return target.has_lists(); });
    for (Target& target : targets_) {
      target.index = &target - targets_.data();
      target.has_own_separator = !target.separator.empty();
      if (target.separator.empty() && target.has_lists()) target.separator = rules.list_separator;
      if (target.default_cell) read_default(target);
      target.takes_any_number = !rules.null_values && !target.holds_only_times;
      target.is_plain = target.takes_any_number && target.separator.empty() && !decimal_comma_;
      target.minds_gaps = lists > 1 && target.has_lists();
      target.first_column = column_count_;
      column_count_ += target.column_count;
    }
    // Only now, since a default may well be the -1 that marks a gap in the file.
    use_null_values(std::move(rules.null_values));
  }

 protected:
  // Calls add_column(target, column) for each column, which says whether the record has it.
  template <class AddColumn>
  void write_instance(AddColumn add_column) {
    begin_instance();
    add_slots(0, targets_.size(), add_column);
    writer_->write(instance_.view());
  }

  void begin_instance() {
    instance_.clear();
    gap_at_ = kNoGap;
    text_start_ = 0;
    is_whole_cell_ = false;
  }

  // The part of write_instance that reads the slots from `first` up to `last`.
  template <class AddColumn>
  void add_slots(size_t first, size_t last, AddColumn add_column) {
    for (const Target& target : Span<Target>{targets_.data() + first, targets_.data() + last}) {
      const size_t before = instance_.count(target.kind);
      const size_t end = target.first_column + target.column_count;
      for (size_t column = target.first_column; column != end; ++column) {
        if (!add_column(target, column)) add_absent(target, column);
      }
      const size_t count = instance_.count(target.kind) - before;
      if (gap_at_ != kNoGap) check_gap(target);
      if (!target.used) continue;
      if (target.kind == kText) {
        end_text(target, count);
      } else {
        if (!target.allows(count)) refuse_count(target, count);
        if (target.width == 0) instance_.lengths.push_back(count);
      }
    }
  }

  // A cell may be a value, a list or missing. It has the needs of try_add_usual.
  [[gnu::always_inline]] void add_cell(const Target& target, std::string_view cell, Form form) {
    if (cell.empty()) return add_missing_cell(target);
    if (!target.is_plain || !try_add_usual(target, cell, form)) add_any_cell(target, cell, form);
  }

  // A cell that was saved as a string. It needs no padding, which only numbers do.
  void add_string_cell(const Target& target, std::string_view cell) {
    if (cell.empty() || !target.takes_text() || !target.is_plain ||
        !try_add_usual(target, cell, Form::kString)) {
      add_any_cell(target, cell, Form::kString);
    }
  }

  // As add_cell, but this needs no padding. `is_alone` says that its column has no other cell.
  [[gnu::noinline]] void add_any_cell(const Target& target, std::string_view cell, Form form,
                                      bool is_alone = true) {
    if (target.type == Target::kLineField) return add_bytes(target, cell);
    is_whole_cell_ = false;
    if (!target.keeps_blanks()) cell = trimmed(cell);
    // CSV cannot tell an empty string from a missing one, so other formats do only if they must.
    const bool is_blank = cell.empty() && (target.has_lists() || target.default_count);
    if (is_blank || is_null(target, cell, form)) {
      return is_alone ? add_missing_cell(target) : add_missing(target);
    }
    const std::string& separator = target.separator;
    if (target.type == Target::kString && !target.has_lists()) return add_value(target, cell, form);
    // A time comes first, since its blank may also be the separator.
    const bool may_be_time = target.kind == kId && !target.takes_text();
    if (may_be_time && separator != "-" && separator != "/" && try_add_time(target, cell)) return;
    const bool is_printed = splitter_.split_printed(cell, separator);
    if (!is_printed && target.takes_text() && separator.empty()) {
      return add_whole_word(target, cell, form);
    }
    if (!is_printed) splitter_.split(cell, separator, target.type == Target::kString);
    if (splitter_.items().size() == 0 && is_alone) add_empty_list(target);
    for (const auto [text, place] : splitter_.items()) {
      const bool is_bare = place == ListSplitter::kInBrackets;
      if (is_bare && is_printed) check_printed(target, text, cell);
      // Spark prints words without quotes, and null among them.
      const bool is_null_word = is_printed ? is_any_case_of(text, {"none", "null", "nan", "<na>"})
                                           : text == "null" && separator == ",";
      const bool is_quoted = place == ListSplitter::kInQuotes;
      if ((is_bare && is_null_word && target.takes_text()) || (text.empty() && !is_quoted)) {
        add_missing(target);
      } else if (form == Form::kHex) {
        add_item(target, text, form);
      } else {
        add_item(target, text, is_quoted ? Form::kString : is_bare ? Form::kBare : form);
      }
    }
  }

  // Many formats write a missing list as an empty one.
  void add_empty_list(const Target& target) {
    if (target.column_count == 1 && target.width) add_missing_cell(target);
  }

  // Bytes have no blanks, brackets or separators, unless their slot itself says that they do.
  bool is_opaque(const Target& target, std::string_view bytes) const {
    return target.takes_text() && !target.has_own_separator && !bytes.empty() &&
           !is_among_null_values(bytes);
  }

  bool has_absent_cell(size_t column) const {
    return column < absent_cells.size() && !absent_cells[column].empty();
  }

  std::vector<Target> targets_;
  size_t column_count_ = 0;

 private:
  void read_default(Target& target) {
    const Default& given = *target.default_cell;
    Target reading = target;
    reading.width = reading.unit = 0;  // Its values are counted below.
    instance_.clear();
    for (const auto& value : given.values) {
      if (const auto* text = std::get_if<std::string>(&value)) {
        const bool is_one_string = target.type == Target::kString && !target.has_lists();
        if (given.is_list || is_one_string || text->empty()) {
          add_item(reading, *text, Form::kString);
        } else {
          add_any_cell(reading, *text, Form::kString);
        }
      } else if (const auto* real = std::get_if<double>(&value)) {
        add_real(reading, *real, 0x1p53);
      } else if (const auto* integer = std::get_if<int64_t>(&value)) {
        add_integer(reading, *integer);
      } else {
        add_integer(reading, std::get<uint64_t>(value));
      }
    }
    target.default_bytes = instance_.bytes(target.kind);
    const size_t count =
        target.kind == kText ? strings_in(target.default_bytes) : instance_.count(target.kind);
    const bool is_whole_slot = target.column_count == 1 && count && target.allows(count);
    if (!target.is_ragged() && count != 1 && !is_whole_slot) {
      if (count == 0) refuse(target, "it reads as no value, and a dense slot needs one");
      if (target.column_count > 1)
        refuse(target, "a slot of several columns takes one value for all");
      refuse_count(target, count);
    }
    target.default_count = count;
  }

  void add_absent(const Target& target, size_t column) {
    if (!has_absent_cell(column)) return add_missing_cell(target);
    is_whole_cell_ = true;
    add_item(target, absent_cells[column], Form::kBare);
    is_whole_cell_ = false;
  }

  void add_whole_word(const Target& target, std::string_view cell, Form form) {
    if (target.is_hashed() && target.type != Target::kHashedText &&
        ListSplitter::is_in_brackets(cell)) {
      const bool has_marks = cell.find_first_of(",'\"") != cell.npos;
      if (target.has_lists() ? has_marks && form != Form::kString : has_list_separator_) {
        refuse(target,
               "this may be a list (give the slot a separator=) or one word (set hashed=\"text\"):",
               cell);
      }
    }
    add_value(target, cell, form);
  }

  void check_printed(const Target& target, std::string_view item, std::string_view cell) const {
    if (item == "...") refuse(target, "numpy left out items of this list:", cell);
    if (target.type == Target::kInteger && item.find(',') != item.npos) {
      refuse(target, "with decimal=\",\" a list of ids needs a blank after each comma:", cell);
    }
  }

  [[gnu::cold]] void check_gap(const Target& target) {
    if (std::exchange(gap_at_, kNoGap) == instance_.count(target.kind)) return;
    refuse(target,
           "an item is missing, so the later ones would not line up with another list (give the "
           "slot a default=, or skip_missing=True to leave it out)");
  }

  [[noreturn, gnu::cold]] void refuse_count(const Target& target, size_t count) const {
    refuse(target, wrong_count(target) + " " + std::to_string(count));
  }

  // The length of a text column counts bytes.
  void end_text(const Target& target, size_t size) {
    const std::string_view all = instance_.bytes(kText), text = all.substr(all.size() - size);
    if (target.type == Target::kString && !target.allows(strings_in(text))) {
      refuse_count(target, strings_in(text));
    }
    if (target.logkey && !is_logkey(text)) refuse(target, kWrongLogkey, text);
    instance_.lengths.push_back(size);
    text_start_ = all.size();
  }

  const bool has_list_separator_;
  ListSplitter splitter_;
};

}  // namespace fleetfeed
