// Splits the records of a delimited file into cells, and undoes their quoting.
#pragma once

#include <deque>
#include <stdexcept>

#include "core/instance.h"
#include "parse/plain_line.h"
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

#ifdef FLEETFEED_AVX2
  // The fast path has two steps. This one returns false if the line needs `split`.
  [[FLEETFEED_AVX2]] bool read_plain(const char* at, PlainLine& line) const {
    const char special = dialect_.quote ? dialect_.quote : dialect_.escape;
    return dialect_.delimiter.size() == 1 && line.read(at, dialect_.delimiter[0], special);
  }

  void split_plain(const PlainLine& line) {
    const size_t count = line.cell_count();
    cells_.clear();
    std::string_view* const cells = cells_.extend(count);
    for (size_t i = 0; i < count; ++i) cells[i] = line.cell(i);
    if (!line.has_blanks(dialect_.delimiter[0])) return;
    for (size_t i = 0; i < count; ++i) cells[i] = tidied(cells[i], i, i + 1 == count);
  }
#endif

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
    const std::string_view cell = copy ? padded(copy->append(copied, at)) : between(start, at);
    cells_.push_back(tidied(cell, cells_.size(), *at == '\n'));
    return at;
  }

  // Of a cell without quotes.
  std::string_view tidied(std::string_view cell, size_t index, bool is_last) const {
    if (index >= keeps_blanks_.size() || !keeps_blanks_[index]) return trimmed(cell);
    while (is_last && !cell.empty() && cell.back() == '\r') cell.remove_suffix(1);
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
