// Parses lines of cells: CSV with its quoting, and Criteo's files.
#pragma once

#include <deque>

#include "parse/named.h"

namespace fleetfeed {

struct Dialect {
  char delimiter;
  size_t cell_count;
  // For each input, the cells that feed it, and whether each is hexadecimal.
  std::vector<std::vector<std::pair<uint32_t, bool>>> sources;
  std::vector<std::string> header;  // Files that were joined repeat it.
  std::string list_separator;
  bool decimal_comma, ignore_extra_cells;
};

class DelimitedParser : public NamedParser {
 public:
  using NamedParser::NamedParser;

  void set_dialect(Dialect dialect) {
    for (const auto& cells : dialect.sources) {
      for (auto [cell, hex] : cells) {
        if (cell >= dialect.cell_count) throw std::out_of_range("no such cell");
      }
    }
    if (dialect.sources.size() != inputs_.size()) {
      throw std::invalid_argument("sources are missing");
    }
    dialect_ = std::move(dialect);
    takes_any_text_ = true;
    needs_a_cell_ = false;
    for (const Input& input : inputs_) {
      takes_any_text_ &= input.hashed || input.kind == kText;
      needs_a_cell_ |= input.width && !(input.kind == kFloat && missing_value);
    }
  }

  // Stops before a record whose quoted cell goes on past the text.
  Parsed parse(std::string_view text) {
    if (dialect_.sources.size() != inputs_.size()) throw std::logic_error("there is no dialect");
    return for_each_line(text, [this](const char* at) { return read_record(at); });
  }

 private:
  const char* read_record(const char* at) {
    const char* end = split_plain(at);
    const bool is_plain = end != nullptr;
    if (!is_plain) end = split_quoted(at);
    if (!end) return nullptr;
    try {
      write_record();
    } catch (BadLine& bad) {
      bad.spans_rows |= end != line_end();  // A stray quote may have swallowed good lines.
      throw;
    }
    if (!is_plain) line_ += std::count(at, end, '\n');
    return end;
  }

  // The fast path of split_quoted. Returns the newline, or null if the line has a quote.
  const char* split_plain([[maybe_unused]] const char* at) {
#ifdef FLEETFEED_SSE2
    cells_.clear();
    const __m128i delimiters = _mm_set1_epi8(dialect_.delimiter);
    bool has_blanks = false;  // Few lines have any, and the others need no trimming.
    for (const char* block = at;; block += 16) {
      const __m128i text = load<__m128i>(block);
      const auto is = [text](char c) { return _mm_cmpeq_epi8(text, _mm_set1_epi8(c)); };
      const __m128i ends = _mm_cmpeq_epi8(text, delimiters) | is('\n'), marks = ends | is('"');
      has_blanks |= _mm_movemask_epi8(_mm_andnot_si128(ends, is(' ') | is('\t') | is('\r')));
      for (unsigned bits = _mm_movemask_epi8(marks); bits; bits &= bits - 1) {
        const char* const mark = block + __builtin_ctz(bits);
        if (*mark == '"') return nullptr;
        cells_.push_back(has_blanks ? trimmed(between(at, mark)) : between(at, mark));
        if (*mark == '\n') return mark;
        at = mark + 1;
      }
    }
#endif
    return nullptr;
  }

  // Returns the record's last newline, or null if the text ends inside a quoted cell.
  const char* split_quoted(const char* at) {
    cells_.clear();
    unescaped_.clear();
    for (;; ++at) {
      at = skip_cell_blanks(at);
      const char* const start = at;
      if (*at == '"') {
        at = read_quoted(at + 1);
        if (!at) return nullptr;
        if (!ends_cell(*at)) {
          reject(nullptr, "a quoted cell goes on after its closing quote:", between(start, at + 1));
        }
      } else {
        while (!ends_cell(*at)) ++at;
        cells_.push_back(trimmed(between(start, at)));
      }
      if (*at == '\n') return at;
    }
  }

  // Returns what follows the closing quote and its blanks. Only a cell with "" in it is copied.
  const char* read_quoted(const char* const start) {
    std::string* copy = nullptr;
    for (const char* at = start;;) {
      const auto* quote = static_cast<const char*>(std::memchr(at, '"', end_ - at));
      if (!quote) return nullptr;
      const bool doubled = quote[1] == '"';
      if (doubled && !copy) copy = &unescaped_.emplace_back();
      if (copy) copy->append(at, quote + doubled);
      if (!doubled) {
        cells_.push_back(copy ? padded(*copy) : between(start, quote));
        return skip_cell_blanks(quote + 1);
      }
      at = quote + 2;
    }
  }

  void write_record() {
    if (cells_.size() == 1 && *skip_blanks(line_start_) == '\n') return;
    const std::vector<std::string>& header = dialect_.header;
    const Span<std::string_view> cells = cells_;
    if (std::equal(cells.begin(), cells.end(), header.begin(), header.end())) return;
    if (takes_any_text_ &&
        std::is_permutation(cells.begin(), cells.end(), header.begin(), header.end())) {
      reject(nullptr, "the header comes again, with its columns in another order");
    }
    // Spreadsheets save a blank row as empty cells. It is skipped unless it is a valid instance.
    const auto is_empty = [](std::string_view cell) { return cell.empty(); };
    const bool may_be_empty = !needs_a_cell_ && cells.size() == dialect_.cell_count;
    if (!may_be_empty && std::all_of(cells.begin(), cells.end(), is_empty)) return;
    if (cells.size() != dialect_.cell_count) check_count();
    write_instance([&](const Input& input, size_t index) {
      for (auto [cell, hex] : dialect_.sources[index]) add_cell(input, cells.first[cell], hex);
    });
  }

  [[gnu::cold]] void check_count() const {
    reject_lone_returns();
    const bool more = cells_.size() > dialect_.cell_count;
    if (more && dialect_.ignore_extra_cells) return;
    reject(nullptr, "the line has " + std::to_string(cells_.size()) + " cells in place of " +
                        std::to_string(dialect_.cell_count) +
                        (more ? " (extra_tokens=\"ignore\" skips those at the end)" : ""));
  }

  [[gnu::always_inline]] void add_cell(const Input& input, std::string_view cell, bool hex) {
    if (cell.empty()) return add_missing(input);
    const bool plain = dialect_.list_separator.empty() && !dialect_.decimal_comma;
    if (input.kind == kText || (plain && cell[0] != '[' && cell[0] != ' ' && cell.back() != ' ')) {
      return add_text(input, cell, hex);
    }
    add_list(input, cell, hex);
  }

  // Python and numpy print lists in brackets, with commas or with blanks.
  [[gnu::noinline]] void add_list(const Input& input, std::string_view cell, bool hex) {
    std::string_view separator = dialect_.list_separator;
    bool in_brackets = cell.size() > 1 && cell.front() == '[' && cell.back() == ']';
    if (input.hashed) {
      // Text may have brackets of its own.
      in_brackets &= cell == "[]" || cell.find_first_of(",'\"") != cell.npos;
      if (separator.empty() && !in_brackets) return add_text(input, cell, hex);
      if (separator.empty()) {
        reject(&input, "set list_separator to split, and not hash whole,", cell);
      }
    }
    if (in_brackets) {
      cell = trimmed(cell.substr(1, cell.size() - 2));
      const bool commas = !dialect_.decimal_comma && cell.find(',') != cell.npos;
      if (separator.empty()) separator = commas ? "," : " ";
    }
    for (bool more = !cell.empty(); more;) {
      const size_t size = separator.empty() ? cell.npos : cell.find(separator);
      item_ = trimmed(cell.substr(0, size));
      more = size != cell.npos;
      if (more) cell.remove_prefix(size + separator.size());
      if (item_.empty() && separator == " ") continue;
      if (input.hashed && in_brackets && item_.size() > 1 && item_[0] == item_.back() &&
          (item_[0] == '"' || item_[0] == '\'')) {
        item_ = item_.substr(1, item_.size() - 2);
      }
      if (input.kind == kFloat && dialect_.decimal_comma) {
        if (item_.find('.') != item_.npos) {
          reject(&input, "with decimal=\",\" no point may be in", item_);
        }
        std::replace(item_.begin(), item_.end(), ',', '.');
      }
      add_text(input, padded(item_), hex);
    }
  }

  bool ends_cell(char c) const { return c == dialect_.delimiter || c == '\n'; }

  const char* skip_cell_blanks(const char* at) const {
    while (is_blank(*at) && *at != dialect_.delimiter) ++at;
    return at;
  }

  static std::string_view trimmed(std::string_view text) {
    const auto is_space = [](char c) { return uint8_t(c) <= ' ' && ends_token(c); };
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
  }

  static std::string_view padded(std::string& text) {
    text.append(kPadding + 1, '\n');
    return {text.data(), text.size() - kPadding - 1};
  }

  Dialect dialect_{};
  bool takes_any_text_ = false, needs_a_cell_ = false;
  AppendBuffer<std::string_view> cells_;
  std::deque<std::string> unescaped_;
  std::string item_;
};

}  // namespace fleetfeed
