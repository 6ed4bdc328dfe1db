// MultiSlot text: a line per instance, and for each column a count followed by that many values.
#pragma once

#include <cctype>
#include <tuple>

#include "avx2.h"
#include "decimal.h"
#include "parser.h"

namespace fleetfeed {

class MultiSlotParser {
 public:
  MultiSlotParser(std::shared_ptr<RowWriter> writer, std::vector<Input> inputs,
                  bool ignore_extra_tokens)
      : writer_(std::move(writer)),
        inputs_(std::move(inputs)),
        ignore_extra_tokens_(ignore_extra_tokens) {}

  // Parses whole lines into rows, and returns how many lines there were.
  // The text ends in a newline followed by kPadding readable bytes.
  uint64_t parse(std::string_view text) {
    const char* at = text.data();
    end_ = at + text.size();
    make_room_for(text.size());
    for (line_ = 0; at != end_; ++line_, ++at) {
      line_start_ = at;
      at = skip_blanks(at);
      if (*at != '\n') at = read_line_fastest(at, text.data());
    }
    return line_;
  }

 private:
  // A value takes two bytes of text, so no count, however false, can overrun this or enlarge it.
  // The memory is not touched until a line needs it.
  void make_room_for(size_t text_size) {
    if (text_size <= room_) return;
    lengths_.reset(new uint32_t[inputs_.size()]);
    ids_.reset(new uint64_t[text_size / 2]);
    floats_.reset(new float[text_size / 2]);
    text_.reset(new uint8_t[text_size]);
    room_ = text_size;
  }

  static const char* skip_blanks(const char* at) {
    while (is_blank(*at)) ++at;
    return at;
  }

  const char* read_line_fastest(const char* at, [[maybe_unused]] const char* text_start) {
#ifdef FLEETFEED_AVX2
    if (at - text_start >= kAvx2LookBack && has_avx2()) return read_line_avx2(at);
#endif
    return read_line<read_plain>(at);
  }

#ifdef FLEETFEED_AVX2
  [[FLEETFEED_AVX2, gnu::flatten]] const char* read_line_avx2(const char* at) {
    return read_line<read_plain_avx2>(at);
  }
#endif

  // Returns the line's newline.
  template <bool read_plain_id(const char*&, uint64_t&)>
  const char* read_line(const char* at) {
    uint32_t* lengths = lengths_.get();
    uint64_t* ids = ids_.get();
    float* floats = floats_.get();
    uint8_t* text = text_.get();
    for (const Input& input : inputs_) {
      const char* const start = at;
      uint64_t count;
      if (__builtin_expect(is_digit(at[0]) && at[1] == ' ', 1)) {
        count = at[0] - '0';
        at += 2;
      } else {
        std::tie(count, at) = read_count(input, at);
      }
      if (__builtin_expect(!input.used, 0)) {
        at = skip_values(input, start, at, count);
        continue;
      }
      if (input.width == 0) {
        if (__builtin_expect(input.unit != 0, 0) && count % input.unit) reject_width(input, start);
        *lengths++ = count;
      } else if (count != input.width) {
        reject_width(input, start);
      }
      if (input.kind == kId) {
        for (; count; --count, ++ids) {
          if (!read_plain_id(at, *ids)) at = read_value<read_id>(input, start, at, *ids);
        }
      } else if (input.kind == kFloat) {
        for (; count; --count, ++floats) {
          if (!read_plain(at, *floats)) at = read_value<read_float>(input, start, at, *floats);
        }
      } else {
        const std::string_view word = read_word(input, start, at, count);
        text = append(text, word.data(), lengths[-1] = word.size());
        at = word.data() + word.size();
      }
    }
    at = skip_blanks(at);
    if (*at != '\n') at = skip_extra_tokens(at);
    writer_->write({{lengths_.get(), lengths},
                    {ids_.get(), ids},
                    {floats_.get(), floats},
                    {text_.get(), text}});
    return at;
  }

  [[gnu::noinline]] std::pair<uint64_t, const char*> read_count(const Input& input,
                                                                const char* at) const {
    uint64_t count;
    at = skip_blanks(at);
    if (*at == '-' || read_id(at, count) != Reading::kOk) reject_count(input, at);
    return {count, at + (*at == ' ')};
  }

  // Any value that the shortcuts decline. `start` is where the column began.
  template <auto read, class T>
  [[gnu::noinline]] const char* read_value(const Input& input, const char* start, const char* at,
                                           T& value) const {
    at = skip_blanks(at);
    const Reading reading = read(at, value);
    if (reading != Reading::kOk) reject_value(input, reading, start, at);
    return at + (*at == ' ');
  }

  std::string_view read_word(const Input& input, const char* start, const char* at,
                             uint64_t count) const {
    if (count != 1) reject(&input, "the count must be 1, not", start);
    at = skip_blanks(at);
    if (*at == '\n') reject_short(input, start);
    const std::string_view word(at, token_end(at) - at);
    if (input.logkey && !is_logkey(word)) {
      reject(&input,
             "a logkey needs 16 characters or more, hexadecimal from the 12th to the 32nd:", at);
    }
    return word;
  }

  static bool is_logkey(std::string_view word) {
    return word.size() >= 16 &&
           std::all_of(word.begin() + 11, word.begin() + std::min<size_t>(word.size(), 32),
                       [](unsigned char c) { return std::isxdigit(c); });
  }

  [[gnu::noinline]] const char* skip_values(const Input& input, const char* start, const char* at,
                                            uint64_t count) const {
    for (; count; --count) {
      at = skip_blanks(at);
      if (*at == '\n') reject_short(input, start);
      at = token_end(at);
    }
    return at;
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

  [[noreturn, gnu::cold]] void reject_count(const Input& input, const char* at) const {
    if (*at == '\n') reject(&input, "the line ends before this slot", at);
    reject(&input, "expected a count of zero or more values, found", at);
  }

  [[noreturn, gnu::cold]] void reject_width(const Input& input, const char* at) const {
    reject(&input, wrong_count(input), at);
  }

  [[noreturn, gnu::cold]] void reject_short(const Input& input, const char* start) const {
    reject(&input, "the line has fewer values left than the count", start);
  }

  [[noreturn, gnu::cold]] void reject_value(const Input& input, Reading reading, const char* start,
                                            const char* at) const {
    if (*at == '\n') reject_short(input, start);
    const bool id = input.kind == kId;
    if (reading == Reading::kOutOfRange) {
      reject(&input, id ? "64 bits cannot hold the id" : "float32 cannot hold the value", at);
    }
    reject(&input, id ? "expected an integer id, found" : "expected a float, found", at);
  }

  [[noreturn, gnu::cold]] void reject(const Input* input, std::string problem,
                                      const char* token) const {
    token = skip_blanks(token);
    throw BadLine{line_, input ? int(input - inputs_.data()) : -1, std::move(problem),
                  excerpt(token, token_end(token)), excerpt(line_start_, line_end())};
  }

  std::shared_ptr<RowWriter> writer_;
  const std::vector<Input> inputs_;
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
