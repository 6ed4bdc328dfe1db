// The base of every parser, which walks over lines and reports the bad ones.
#pragma once

#include <cctype>
#include <string>
#include <string_view>

#include "core/writer.h"
#include "parse/floats.h"
#include "parse/ids.h"
#include "parse/text.h"

namespace fleetfeed {

// A field of a record in a file. Those that are used become the schema's columns, in order.
struct Input {
  Kind kind;
  uint32_t width, unit;  // These mean the same as in Column.
  bool used;
  uint32_t sizes;  // In a binary record, the dimensions that come before the values.
  bool logkey;

  bool allows(size_t count) const { return width ? count == width : !unit || count % unit == 0; }
};

struct BadLine {
  uint64_t line;  // Counted from 0 within the text given.
  int input;      // -1 if no field is to blame.
  std::string problem, token, text;
  bool spans_rows = false;  // Such a line is never skipped, as it may hide many rows.
};

struct Parsed {
  uint64_t lines;
  size_t bytes;
};

inline std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 200;
  return std::string(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

inline const char* skip_blanks(const char* at) {
  while (is_blank(*at)) ++at;
  return at;
}

inline bool is_logkey(std::string_view word) {
  return word.size() >= 16 &&
         std::all_of(word.begin() + 11, word.begin() + std::min<size_t>(word.size(), 32),
                     [](unsigned char c) { return std::isxdigit(c); });
}

inline std::string wrong_count(const Input& input) {
  return "the slot is dense with width " + std::to_string(input.width ? input.width : input.unit) +
         (input.width ? ", but its count is" : ", but its count is no multiple of that:");
}

inline std::string wrong_value(const Input& input, ParseStatus status) {
  const bool id = input.kind == kId;
  if (status == ParseStatus::kOutOfRange) {
    return id ? "64 bits cannot hold the id" : "float32 cannot hold the value";
  }
  return id ? "expected an integer id, found" : "expected a float, found";
}

constexpr char kWrongLogkey[] =
    "a logkey needs 16 characters or more, hexadecimal from the 12th to the 32nd:";
constexpr char kLineEndsEarly[] = "the line ends before this slot";
constexpr char kWrongCount[] = "expected a count of zero or more values, found";
constexpr char kNotOneWord[] = "the count must be 1, not";
constexpr char kTooFewValues[] = "the line has fewer values left than the count";
constexpr char kExtraTokens[] =
    "the line goes on after the last slot (check the slot list, or set extra_tokens=\"ignore\") "
    "with";
constexpr char kLoneReturn[] = "lines must end in LF or CRLF, but a lone CR comes before";

class Parser {
 public:
  // If set, bad lines are left out and noted in `skipped`, and not thrown.
  bool skips_bad_lines = false;
  std::vector<BadLine> skipped;
  // By input, whether a time has lost a fraction of a second in it.
  std::vector<bool> cut_times;
  std::vector<bool> nans;  // By input, whether a CellParser has put a NaN into it.

  Parser(std::shared_ptr<RowWriter> writer, std::vector<Input> inputs)
      : cut_times(inputs.size()),
        nans(inputs.size()),
        writer_(std::move(writer)),
        inputs_(std::move(inputs)) {}

 protected:
  // `read` gets a line's start, and returns its newline, or null if the text ends inside a record.
  // The text ends in a newline followed by kPadding readable bytes.
  template <class Read>
  Parsed for_each_line(std::string_view text, Read read) {
    const char* at = text.data();
    end_ = at + text.size();
    for (line_ = 0; at != end_; ++line_, ++at) {
      // Files that were joined have a byte order mark at each seam.
      if (std::memcmp(at, "\xef\xbb\xbf", 3) == 0) at += 3;
      line_start_ = at;
      try {
        at = read(at);
        if (!at) return {line_, size_t(line_start_ - text.data())};
      } catch (BadLine& bad) {
        skip_or_rethrow(bad);
        at = line_end();
      }
    }
    return {line_, text.size()};
  }

  void skip_or_rethrow(BadLine& bad) {
    if (!skips_bad_lines || bad.spans_rows) throw;
    skipped.push_back(std::move(bad));
  }

  const char* line_end() const {
    return static_cast<const char*>(std::memchr(line_start_, '\n', end_ - line_start_));
  }

  // Without this check, a file whose lines end in a bare CR could pass as one long line.
  void reject_lone_returns() const {
    const char* const end = line_end();
    const void* found = std::memchr(line_start_, '\r', end - line_start_);
    const char* const after = found ? skip_blanks(static_cast<const char*>(found)) : end;
    if (after != end) reject_file(kLoneReturn, between(after, token_end(after)));
  }

  [[noreturn, gnu::cold]] void reject(const Input* input, std::string problem,
                                      std::string_view token = {}) const {
    throw BadLine{line_, input ? int(input - inputs_.data()) : -1, std::move(problem),
                  excerpt(token), line_excerpt()};
  }

  // For a problem that skipping the line would only hide.
  [[noreturn, gnu::cold]] void reject_file(std::string problem, std::string_view token = {}) const {
    throw BadLine{line_, -1, std::move(problem), excerpt(token), line_excerpt(), true};
  }

  std::string line_excerpt() const {
    return line_start_ ? excerpt(between(line_start_, line_end())) : "";
  }

  std::shared_ptr<RowWriter> writer_;
  const std::vector<Input> inputs_;
  const char *line_start_ = nullptr, *end_ = nullptr;  // Null where records are not lines.
  uint64_t line_ = 0;
};

}  // namespace fleetfeed
