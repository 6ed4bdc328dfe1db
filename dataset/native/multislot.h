// MultiSlot text: a line per instance, and for each column a count followed by that many values.
#pragma once

#include <string_view>

#include "decimal.h"
#include "store.h"

namespace fleetfeed {

struct BadLine {
  uint64_t line;  // Counted from 0 within the text given.
  int column;     // -1 past the last column.
  std::string problem, token, text;
};

class MultiSlotParser {
 public:
  MultiSlotParser(std::shared_ptr<const Schema> schema, bool ignore_extra_tokens)
      : schema_(*schema), writer_(schema), ignore_extra_tokens_(ignore_extra_tokens) {}

  const Store& written() const { return writer_.written(); }

  // Parses whole lines into rows numbered from `number`, and returns how many lines there were.
  // The text ends in a newline followed by kPadding readable bytes.
  uint64_t parse(std::string_view text, uint64_t number) {
    const char* at = text.data();
    end_ = at + text.size();
    for (line_ = 0; at != end_; ++line_, ++at) {
      line_start_ = at;
      at = skip_blanks(at);
      if (*at == '\n') continue;
      instance_.clear();
      for (const Column& column : schema_.columns) at = read_column(column, at);
      if (*at != '\n') at = skip_extra_tokens(at);
      writer_.write(instance_, number++);
    }
    return line_;
  }

 private:
  static constexpr size_t kLongestExcerpt = 200;

  static const char* skip_blanks(const char* at) {
    if (__builtin_expect(at[0] == ' ' && at[1] > ' ', 1)) return at + 1;
    while (is_blank(*at)) ++at;
    return at;
  }

  const char* read_column(const Column& column, const char* at) {
    const char* count_text = at;
    uint64_t count;
    if (is_digit(at[0]) && at[1] == ' ') {
      count = *at++ - '0';
    } else if (*at == '-' || read_id(at, count) != Reading::kOk) {
      reject_count(column, count_text);
    }
    at = skip_blanks(at);
    if (column.kind == kText) return read_text(column, count, count_text, at);
    if (!column.ragged() && count != column.width) reject_width(column, count_text);
    // A value takes two bytes of text, so nothing is allocated for a count that cannot be true.
    if (count > size_t(end_ - at) / 2) reject_short(column, count_text);
    if (column.ragged()) *instance_.lengths.extend(1) = count;
    if (column.kind == kId) {
      return read_values<read_id>(column, instance_.ids.extend(count), count, count_text, at);
    }
    return read_values<read_float>(column, instance_.floats.extend(count), count, count_text, at);
  }

  template <auto read, class T>
  const char* read_values(const Column& column, T* values, size_t count, const char* count_text,
                          const char* at) const {
    for (size_t i = 0; i < count; ++i) {
      const Reading reading = read(at, values[i]);
      if (reading != Reading::kOk) reject_value(column, reading, count_text, at);
      at = skip_blanks(at);
    }
    return at;
  }

  const char* read_text(const Column& column, uint64_t count, const char* count_text,
                        const char* at) {
    if (count != 1) reject(&column, "the count must be 1, not", count_text);
    if (*at == '\n') reject_short(column, count_text);
    const size_t size = token_end(at) - at;
    *instance_.lengths.extend(1) = size;
    std::memcpy(instance_.text.extend(size), at, size);
    return skip_blanks(at + size);
  }

  const char* skip_extra_tokens(const char* at) const {
    const char* end = line_end();
    // Otherwise a file with bare CR line ends could pass as one line with a long tail.
    for (const char* c = line_start_; c != end; ++c) {
      if (*c != '\r') continue;
      c = skip_blanks(c);
      if (c == end) break;
      reject(nullptr, "lines must end in LF or CRLF, but a lone CR comes before", c);
    }
    if (!ignore_extra_tokens_) {
      reject(nullptr,
             "the line goes on after the last slot (check the slot list, or set "
             "extra_tokens=\"ignore\") with",
             at);
    }
    return end;
  }

  const char* line_end() const {
    return static_cast<const char*>(std::memchr(line_start_, '\n', end_ - line_start_));
  }

  [[noreturn, gnu::cold]] void reject_count(const Column& column, const char* at) const {
    if (*at == '\n') reject(&column, "the line ends before this slot", at);
    reject(&column, "expected a count of zero or more values, found", at);
  }

  [[noreturn, gnu::cold]] void reject_width(const Column& column, const char* at) const {
    reject(&column,
           "the slot is dense with width " + std::to_string(column.width) + ", but its count is",
           at);
  }

  [[noreturn, gnu::cold]] void reject_short(const Column& column, const char* count_text) const {
    reject(&column, "the line has fewer values left than the count", count_text);
  }

  [[noreturn, gnu::cold]] void reject_value(const Column& column, Reading reading,
                                            const char* count_text, const char* at) const {
    if (*at == '\n') reject_short(column, count_text);
    const bool id = column.kind == kId;
    if (reading == Reading::kOutOfRange) {
      reject(&column, id ? "64 bits cannot hold the id" : "float32 cannot hold the value", at);
    }
    reject(&column, id ? "expected an integer id, found" : "expected a float, found", at);
  }

  [[noreturn, gnu::cold]] void reject(const Column* column, std::string problem,
                                      const char* token) const {
    const auto excerpt = [](const char* from, const char* to) {
      if (size_t(to - from) <= kLongestExcerpt) return std::string(from, to);
      return std::string(from, kLongestExcerpt) + "...";
    };
    throw BadLine{line_, column ? int(column - schema_.columns.data()) : -1, std::move(problem),
                  excerpt(token, token_end(token)), excerpt(line_start_, line_end())};
  }

  const Schema& schema_;  // The writer owns it.
  RowWriter writer_;
  const bool ignore_extra_tokens_;
  Instance instance_;
  const char *line_start_ = nullptr, *end_ = nullptr;
  uint64_t line_ = 0;
};

}  // namespace fleetfeed
