// MultiSlot text: a line per instance, and for each column a count followed by that many values.
#pragma once

#include <string_view>
#include <tuple>

#include "avx2.h"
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
    make_room_for(text.size());
    for (line_ = 0; at != end_; ++line_, ++at) {
      line_start_ = at;
      at = skip_blanks(at);
      if (*at != '\n') at = read_line_fastest(at, text.data(), number++);
    }
    return line_;
  }

 private:
  static constexpr size_t kLongestExcerpt = 200;

  // A value takes two bytes of text, so no count, however false, can overrun this or enlarge it.
  // The memory is not touched until a line needs it.
  void make_room_for(size_t text_size) {
    if (text_size <= room_) return;
    lengths_.reset(new uint32_t[schema_.ragged_count]);
    ids_.reset(new uint64_t[text_size / 2]);
    floats_.reset(new float[text_size / 2]);
    text_.reset(new uint8_t[text_size]);
    room_ = text_size;
  }

  static const char* skip_blanks(const char* at) {
    while (is_blank(*at)) ++at;
    return at;
  }

  const char* read_line_fastest(const char* at, [[maybe_unused]] const char* text_start,
                                uint64_t number) {
#ifdef FLEETFEED_AVX2
    if (at - text_start >= kAvx2LookBack && has_avx2()) return read_line_avx2(at, number);
#endif
    return read_line<read_plain>(at, number);
  }

#ifdef FLEETFEED_AVX2
  [[FLEETFEED_AVX2, gnu::flatten]] const char* read_line_avx2(const char* at, uint64_t number) {
    return read_line<read_plain_avx2>(at, number);
  }
#endif

  // Returns the line's newline.
  template <bool read_plain_id(const char*&, uint64_t&)>
  const char* read_line(const char* at, uint64_t number) {
    uint32_t* lengths = lengths_.get();
    uint64_t* ids = ids_.get();
    float* floats = floats_.get();
    uint8_t* text = text_.get();
    for (const Column& column : schema_.columns) {
      const char* const start = at;
      uint64_t count;
      if (__builtin_expect(is_digit(at[0]) && at[1] == ' ', 1)) {
        count = at[0] - '0';
        at += 2;
      } else {
        std::tie(count, at) = read_count(column, at);
      }
      if (column.ragged()) {
        *lengths++ = count;
      } else if (count != column.width) {
        reject_width(column, start);
      }
      if (column.kind == kId) {
        for (; count; --count, ++ids) {
          if (!read_plain_id(at, *ids)) at = read_value<read_id>(column, start, at, *ids);
        }
      } else if (column.kind == kFloat) {
        for (; count; --count, ++floats) {
          if (!read_plain(at, *floats)) at = read_value<read_float>(column, start, at, *floats);
        }
      } else {
        const std::string_view word = read_word(column, start, at, count);
        text = append(text, word.data(), lengths[-1] = word.size());
        at = word.data() + word.size();
      }
    }
    at = skip_blanks(at);
    if (*at != '\n') at = skip_extra_tokens(at);
    writer_.write({{lengths_.get(), lengths},
                   {ids_.get(), ids},
                   {floats_.get(), floats},
                   {text_.get(), text}},
                  number);
    return at;
  }

  [[gnu::noinline]] std::pair<uint64_t, const char*> read_count(const Column& column,
                                                                const char* at) const {
    uint64_t count;
    at = skip_blanks(at);
    if (*at == '-' || read_id(at, count) != Reading::kOk) reject_count(column, at);
    return {count, at + (*at == ' ')};
  }

  // Any value that the shortcuts decline. `start` is where the column began.
  template <auto read, class T>
  [[gnu::noinline]] const char* read_value(const Column& column, const char* start, const char* at,
                                           T& value) const {
    at = skip_blanks(at);
    const Reading reading = read(at, value);
    if (reading != Reading::kOk) reject_value(column, reading, start, at);
    return at + (*at == ' ');
  }

  std::string_view read_word(const Column& column, const char* start, const char* at,
                             uint64_t count) const {
    if (count != 1) reject(&column, "the count must be 1, not", start);
    at = skip_blanks(at);
    if (*at == '\n') reject_short(column, start);
    return {at, size_t(token_end(at) - at)};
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

  [[noreturn, gnu::cold]] void reject_short(const Column& column, const char* start) const {
    reject(&column, "the line has fewer values left than the count", start);
  }

  [[noreturn, gnu::cold]] void reject_value(const Column& column, Reading reading,
                                            const char* start, const char* at) const {
    if (*at == '\n') reject_short(column, start);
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
    token = skip_blanks(token);
    throw BadLine{line_, column ? int(column - schema_.columns.data()) : -1, std::move(problem),
                  excerpt(token, token_end(token)), excerpt(line_start_, line_end())};
  }

  const Schema& schema_;  // The writer owns it.
  RowWriter writer_;
  const bool ignore_extra_tokens_;
  // The instance being read.
  std::unique_ptr<uint32_t[]> lengths_;
  std::unique_ptr<uint64_t[]> ids_;
  std::unique_ptr<float[]> floats_;
  std::unique_ptr<uint8_t[]> text_;
  size_t room_ = 0;
  const char *line_start_ = nullptr, *end_ = nullptr;
  uint64_t line_ = 0;
};

}  // namespace fleetfeed
