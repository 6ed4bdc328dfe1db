// Parses lines of cells: CSV, and Criteo's files.
#pragma once

#include "parse/cells.h"
#include "parse/number_run.h"
#include "parse/records.h"

namespace fleetfeed {

// What the first lines of a file said of it.
struct Layout {
  size_t cell_count;
  // By column, the index of its cell or else -1, and whether its ids are hexadecimal.
  std::vector<std::pair<int32_t, bool>> sources;
  std::vector<std::string> header;  // Files that were joined repeat it.
  bool doubts_repeats;              // A line like the header could also be a row.
  bool is_spaced;  // Blanks stand around its delimiters, and so are no part of a string.
  bool ignores_extra_cells, trusts_line_breaks;
};

class DelimitedParser : public CellParser {
 public:
  bool uses_avx2 = true;  // The fuzzer turns this off, to compare the results.

  using CellParser::CellParser;

  void begin_file(Dialect dialect, Layout layout) {
    const auto is_outside = [&](auto source) { return source.first >= int64_t(layout.cell_count); };
    if (layout.sources.size() != column_count_ ||
        std::any_of(layout.sources.begin(), layout.sources.end(), is_outside)) {
      throw std::invalid_argument("the sources do not fit the cells");
    }
    layout_ = std::move(layout);
    takes_any_text_ = true;
    needs_a_cell_ = false;
    takes_blanks_ = true;
    std::vector<bool> keeps_blanks(layout_.cell_count);
    auto source = layout_.sources.begin();
    for (const Target& target : targets_) {
      takes_any_text_ &= target.takes_text();
      const bool needs_a_cell = target.width && !target.default_count;
      needs_a_cell_ |= needs_a_cell;
      takes_blanks_ &= !needs_a_cell || (target.type == Target::kString && !layout_.is_spaced);
      for (const auto end = source + target.column_count; source != end; ++source) {
        if (target.type != Target::kString || layout_.is_spaced || source->first < 0) continue;
        keeps_blanks[source->first] = true;
      }
    }
    splitter_.emplace(std::move(dialect), std::move(keeps_blanks));
#ifdef FLEETFEED_AVX2
    runs_ = NumberRun::of(targets_, layout_.sources);
    has_only_runs_ =
        !runs_.empty() && NumberRun::slots_in(runs_) == targets_.size() && layout_.cell_count > 1;
#endif
  }

  // Stops before a record whose quoted cell goes on past the text.
  Parsed parse(std::string_view text) {
    if (!splitter_) throw std::logic_error("no file was begun");
    return for_each_line(text, [this](const char* at) { return read_record(at); });
  }

 private:
  const char* read_record(const char* at) {
#ifdef FLEETFEED_AVX2
    if (uses_avx2 && has_avx2() && splitter_->read_plain(at, plain_)) {
      if (!try_write_numbers()) write_plain_record();
      return plain_.newline();
    }
#endif
    const char* const end = splitter_->split(at, end_);
    if (!end) return nullptr;
    const bool has_line_breaks = end > line_end();
    try {
      if (!splitter_->overrun.empty()) {
        reject(nullptr, "a quoted cell goes on after its closing quote" + advice_on_quotes() + ":",
               splitter_->overrun);
      }
      if (has_line_breaks && !layout_.trusts_line_breaks) require_one_record(between(at, end));
      write_record([&] { add_cells(0, targets_.size()); });
    } catch (BadLine& bad) {
      bad.spans_rows |= has_line_breaks;  // A stray quote may have swallowed good lines.
      throw;
    }
    if (has_line_breaks) line_ += std::count(at, end, '\n');
    return end;
  }

#ifdef FLEETFEED_AVX2
  // A line that gives every slot its numbers needs none of write_record's other checks.
  [[FLEETFEED_AVX2]] bool try_write_numbers() {
    if (!has_only_runs_ || plain_.cell_count() != layout_.cell_count) return false;
    if (!layout_.header.empty() && is_name(plain_.cell(0), layout_.header[0])) return false;
    begin_instance();
    for (NumberRun& run : runs_) {
      if (!run.try_add(plain_, instance_)) return false;
    }
    writer_->write(instance_.view());
    return true;
  }

  void write_plain_record() {
    splitter_->split_plain(plain_);
    write_record([&] {
      size_t done = 0;  // The slots of a run that declines are read like those between runs.
      for (NumberRun& run : runs_) {
        add_cells(done, run.first_slot());
        done = run.first_slot() + (run.try_add(plain_, instance_) ? run.slot_count() : 0);
      }
      add_cells(done, targets_.size());
    });
  }
#endif

  void add_cells(size_t first_slot, size_t last_slot) {
    const std::string_view* const cells = splitter_->cells().first;
    add_slots(first_slot, last_slot, [&](const Target& target, size_t column) {
      const auto [cell, hex] = layout_.sources[column];
      if (cell >= 0) add_cell(target, cells[cell], hex ? Form::kHex : Form::kBare);
      return cell >= 0;
    });
  }

  template <class AddAllSlots>
  void write_record(AddAllSlots add_all_slots) {
    const Span<std::string_view> cells = splitter_->cells();
    if (cells.size() == 1 && *skip_blanks(line_start_) == '\n')
      return check_blank_line(*cells.first);
    if (is_header(cells)) return check_repeat();
    // Spreadsheets save a blank row as empty cells. It is skipped unless it is a valid instance.
    const bool counts_blanks = takes_blanks_ && cells.size() == layout_.cell_count;
    const auto is_empty = [=](std::string_view cell) {
      return (counts_blanks ? cell : trimmed(cell)).empty();
    };
    const bool may_be_empty = !needs_a_cell_ && cells.size() == layout_.cell_count;
    if (!may_be_empty && std::all_of(cells.begin(), cells.end(), is_empty)) return;
    if (cells.size() != layout_.cell_count) check_count(cells.size());
    if (takes_any_text_) require_same_order(cells);
    try {
      begin_instance();
      add_all_slots();
      writer_->write(instance_.view());
    } catch (const BadLine&) {
      require_same_order(cells);
      throw;
    }
  }

  // numpy writes its header as a comment.
  static bool is_name(std::string_view cell, std::string_view name) {
    for (std::string_view* text : {&cell, &name}) take_prefix(*text, "#");
    return equals_in_any_case(trimmed(cell), trimmed(name));
  }

  bool is_header(Span<std::string_view> cells) const {
    const std::vector<std::string>& names = layout_.header;
    // A single word in another case is more likely a value.
    if (names.size() == 1) return cells.size() == 1 && *cells.first == names[0];
    return std::equal(cells.begin(), cells.end(), names.begin(), names.end(), is_name);
  }

  void require_same_order(Span<std::string_view> cells) const {
    const std::vector<std::string>& names = layout_.header;
    if (names.size() > 1 &&
        std::is_permutation(cells.begin(), cells.end(), names.begin(), names.end(), is_name)) {
      reject_file(
          "the header comes again, with its columns in another order (if this is a row, set "
          "header=\"once\")");
    }
  }

  [[gnu::cold]] void check_repeat() const {
    if (!layout_.doubts_repeats) return;
    reject_file(
        "this may be a row (set header=\"once\", or \"none\" if the file has no header), or "
        "the header of another file that was joined on (set header=\"repeated\")");
  }

  // pyarrow and Spark write a null in a table of one column as a blank line.
  [[gnu::cold]] void check_blank_line(std::string_view cell) const {
    if (layout_.cell_count > 1 || (needs_a_cell_ && cell.empty())) return;
    reject(nullptr,
           "in a file of one column, a blank line may be a value (put it in quotes, as \"\") "
           "or no row at all (set pipe_command=\"awk NF\")");
  }

  [[gnu::cold]] void check_count(size_t count) const {
    reject_lone_returns();
    if (count > layout_.cell_count && layout_.ignores_extra_cells) return;
    reject(nullptr, "the line has " + std::to_string(count) + " cells in place of " +
                        std::to_string(layout_.cell_count) + advice_on_quotes());
  }

  // Two stray quotes in a log that quotes nothing would make one record of the lines between them.
  [[gnu::cold]] void require_one_record(std::string_view record) const {
    size_t lines = 0, rows = 0, numbered_rows = 0;
    for (size_t start = 0, end = 0; end != record.npos; start = end + 1) {
      end = record.find('\n', start);
      const std::string_view line = record.substr(start, end - start);
      const size_t count = splitter_->count_unquoted(line);
      const bool is_row =
          layout_.ignores_extra_cells ? count >= layout_.cell_count : count == layout_.cell_count;
      lines += !trimmed(line).empty();
      rows += is_row;
      numbered_rows += is_row && !line.empty() && is_digit(line[0]);
    }
    if (layout_.cell_count == 1 || rows < 2 || 2 * rows <= lines) return;
    // Prose has a comma or two by chance, but no tab, and its lines rarely begin with a digit.
    const std::string& delimiter = splitter_->dialect().delimiter;
    const bool is_in_prose = delimiter == "," || delimiter == ";" || delimiter == " ";
    if (is_in_prose && (rows - 1) * (layout_.cell_count - 1) <= 2 && numbered_rows < rows) return;
    reject(nullptr, "a quoted cell joins " + std::to_string(rows) +
                        " lines that each look like a row (set quote=\"\" if quotes are plain text "
                        "in this file, or multiline=True if this is one row)");
  }

  [[gnu::cold]] std::string advice_on_quotes() const {
    const std::string_view line = between(line_start_, line_end());
    const Dialect& dialect = splitter_->dialect();
    if (!dialect.quote || line.find(dialect.quote) == line.npos) return "";
    if (!dialect.escape && line.find(std::string{'\\', dialect.quote}) != line.npos) {
      return " (set escape=\"\\\\\" if backslashes escape quotes, as in Spark's files)";
    }
    if (splitter_->count_unquoted(line) != layout_.cell_count) return "";
    return " (set quote=\"\" if quotes are plain text in this file)";
  }

  std::optional<RecordSplitter> splitter_;
  Layout layout_{};
  bool takes_any_text_ = false, needs_a_cell_ = false;
  bool takes_blanks_ = false;  // Each slot that needs a cell is content with one of blanks.
#ifdef FLEETFEED_AVX2
  PlainLine plain_;
  std::vector<NumberRun> runs_;
  bool has_only_runs_ = false;
#endif
};

}  // namespace fleetfeed
