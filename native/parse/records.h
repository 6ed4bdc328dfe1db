// Splits the records of a delimited file into cells, and undoes their quoting.
#pragma once

#include <deque>
#include <stdexcept>

#include "core/instance.h"
#include "parse/text.h"

namespace fleetfeed {

// The settings of these names. A quote or an escape that the file does not use is 0.
struct Dialect {
  std::string delimiter;
  char quote, escape;
};

class RecordSplitter {
 public:
  // After `split`: the start of a quoted cell that went on after its closing quote, if one did.
  std::string_view overrun;

  // Blanks around a cell are dropped, unless `keeps_blanks` is set at its index.
  explicit RecordSplitter(Dialect dialect, std::vector<bool> keeps_blanks = {})
      : dialect_(std::move(dialect)), keeps_blanks_(std::move(keeps_blanks)) {
    if (dialect_.delimiter.empty() || dialect_.delimiter.size() > kPadding / 2 ||
        dialect_.delimiter.find('\n') != std::string::npos) {
      throw std::invalid_argument("no line can have this delimiter");
    }
  }

  const Dialect& dialect() const { return dialect_; }
  Span<std::string_view> cells() const { return cells_; }

  // The fast path. Returns the newline, or null if the line needs `split`.
  const char* split_plain([[maybe_unused]] const char* at) {
#ifdef FLEETFEED_SSE2
    if (dialect_.delimiter.size() > 1) return nullptr;
    cells_.clear();
    const char special = dialect_.quote ? dialect_.quote : dialect_.escape;
    const __m128i delimiters = _mm_set1_epi8(dialect_.delimiter[0]);
    const __m128i specials = _mm_set1_epi8(special);
    bool has_blanks = false;  // Few lines have any, and the others need no trimming.
    for (const char* block = at;; block += 16) {
      const __m128i text = load<__m128i>(block);
      const auto is = [text](char c) { return _mm_cmpeq_epi8(text, _mm_set1_epi8(c)); };
      const __m128i ends = _mm_cmpeq_epi8(text, delimiters) | is('\n');
      const __m128i marks = ends | _mm_cmpeq_epi8(text, specials);
      has_blanks |= _mm_movemask_epi8(_mm_andnot_si128(ends, is(' ') | is('\t') | is('\r')));
      for (unsigned bits = _mm_movemask_epi8(marks); bits; bits &= bits - 1) {
        const char* const mark = block + __builtin_ctz(bits);
        if (*mark == special) return nullptr;
        cells_.push_back(has_blanks ? tidied(between(at, mark), *mark) : between(at, mark));
        if (*mark == '\n') return mark;
        at = mark + 1;
      }
    }
#endif
    return nullptr;
  }

  // Returns the record's last newline, or null if the record goes on past `end`. After an overrun
  // it returns where that was.
  const char* split(const char* at, const char* end) {
    cells_.clear();
    unescaped_.clear();
    overrun = {};
    for (;; at += dialect_.delimiter.size()) {
      const char* const start = skip_cell_blanks(at);
      const bool is_quoted = dialect_.quote && *start == dialect_.quote;
      at = is_quoted ? read_quoted(start + 1, end) : read_unquoted(at, end);
      if (at && !ends_cell(at)) overrun = between(start, at + 1);
      if (!at || *at == '\n' || !overrun.empty()) return at;
    }
  }

  // How many cells the line would have if quotes were plain text.
  size_t count_unquoted(std::string_view line) const {
    size_t count = 1;
    for (size_t at = 0; (at = line.find(dialect_.delimiter, at)) != line.npos; ++count) {
      at += dialect_.delimiter.size();
    }
    return count;
  }

 private:
  // Returns what follows the closing quote and its blanks.
  const char* read_quoted(const char* const start, const char* end) {
    const char quote = dialect_.quote, escape = dialect_.escape ? dialect_.escape : quote;
    std::string* copy = nullptr;  // Only a cell with an escape in it is copied.
    for (const char *at = start, *copied = start; at != end; ++at) {
      if (*at != quote && *at != escape) continue;
      if (at[1] == quote || (*at == escape && at[1] == escape)) {
        if (!copy) copy = &unescaped_.emplace_back();
        copy->append(copied, at);
        copied = ++at;
      } else if (*at == quote) {
        cells_.push_back(copy ? padded(copy->append(copied, at)) : between(start, at));
        return skip_cell_blanks(at + 1);
      }
    }
    return nullptr;
  }

  // Only a file without quotes has escapes here, as Hive and MySQL write them.
  const char* read_unquoted(const char* const start, const char* end) {
    const char escape = dialect_.quote ? 0 : dialect_.escape;
    std::string* copy = nullptr;
    const char *at = start, *copied = start;
    for (const char delimiter = dialect_.delimiter[0];; ++at) {
      while (*at != delimiter && *at != '\n' && *at != escape) ++at;
      if (ends_cell(at)) break;
      if (!escape || *at != escape || (at[1] != escape && !ends_cell(at + 1))) continue;
      if (!copy) copy = &unescaped_.emplace_back();
      copy->append(copied, at);
      copied = ++at;
      if (at + 1 == end) return nullptr;
    }
    cells_.push_back(tidied(copy ? padded(copy->append(copied, at)) : between(start, at), *at));
    return at;
  }

  // The next cell, which has no quotes and ends before the character `next`.
  std::string_view tidied(std::string_view cell, char next) const {
    if (cells_.size() >= keeps_blanks_.size() || !keeps_blanks_[cells_.size()])
      return trimmed(cell);
    while (next == '\n' && !cell.empty() && cell.back() == '\r') cell.remove_suffix(1);
    return cell;
  }

  bool is_delimiter(const char* at) const {
    const std::string& delimiter = dialect_.delimiter;
    if (*at != delimiter[0]) return false;
    return delimiter.size() == 1 || std::memcmp(at, delimiter.data(), delimiter.size()) == 0;
  }

  bool ends_cell(const char* at) const { return *at == '\n' || is_delimiter(at); }

  const char* skip_cell_blanks(const char* at) const {
    while (is_blank(*at) && !is_delimiter(at)) ++at;
    return at;
  }

  Dialect dialect_;
  std::vector<bool> keeps_blanks_;
  AppendBuffer<std::string_view> cells_;
  std::deque<std::string> unescaped_;
};

}  // namespace fleetfeed
