// MultiSlot text: a line per instance, and for each column a count followed by that many values.
#pragma once

#include <tuple>

#include "parse/multislot_avx2.h"
#include "parse/parser.h"

namespace fleetfeed {

class MultiSlotParser : public Parser {
 public:
  bool uses_avx2 = true;  // The fuzzer turns this off, to compare the results.

  MultiSlotParser(std::shared_ptr<RowWriter> writer, std::vector<Input> inputs,
                  bool ignore_extra_tokens)
      : Parser(std::move(writer), std::move(inputs)), ignore_extra_tokens_(ignore_extra_tokens) {
    sparse_id_runs_.resize(inputs_.size() + 1);
    for (size_t i = inputs_.size(); i--;) {
      const Input& input = inputs_[i];
      const bool sparse_ids = input.used && input.kind == kId && !input.width && !input.unit;
      sparse_id_runs_[i] = sparse_ids ? 1 + sparse_id_runs_[i + 1] : 0;
    }
  }

  Parsed parse(std::string_view text) {
    make_room_for(text.size());
    return for_each_line(text, [&](const char* at) {
      at = skip_blanks(at);
      if (*at == '\n') return at;
#ifdef FLEETFEED_AVX2
      if (uses_avx2 && at - text.data() >= RaggedIdReader::kLookBack && has_avx2()) {
        return read_line_avx2(at);
      }
#endif
      return read_line(at, NoFastPaths());
    });
  }

 private:
  // A value takes at least two bytes of text, so a false count cannot overrun buffers of this size.
  // They cost no physical memory until a line needs it.
  void make_room_for(size_t text_size) {
    if (text_size <= room_) return;
    lengths_.reset(new uint32_t[inputs_.size()]);
    ids_.reset(new uint64_t[text_size / 2 + kSpareValues]);
    floats_.reset(new float[text_size / 2 + kSpareValues]);
    text_.reset(new uint8_t[text_size]);
    room_ = text_size;
  }

#ifdef FLEETFEED_AVX2
  [[FLEETFEED_AVX2, gnu::flatten]] const char* read_line_avx2(const char* at) {
    return read_line(at, avx2_);
  }

  Avx2FastPaths avx2_;
#endif

  // Returns the line's newline.
  template <class FastPaths>
  const char* read_line(const char* at, FastPaths&& fast_paths) {
    uint32_t* lengths = lengths_.get();
    uint64_t* ids = ids_.get();
    float* floats = floats_.get();
    uint8_t* text = text_.get();
    for (size_t index = 0, input_count = inputs_.size(); index < input_count; ++index) {
      if (const size_t run = sparse_id_runs_[index]) {
        index += fast_paths.read_slots(at, end_ + kPadding, run, lengths, ids);
        if (index == input_count) break;
      }
      const Input& input = inputs_[index];
      const char* const start = at;
      uint64_t count;
      if (__builtin_expect(is_digit(at[0]) && at[1] == ' ', 1)) {
        count = at[0] - '0';
        at += 2;
      } else if (is_digit(at[0]) && is_digit(at[1]) && at[2] == ' ') {
        count = value_of_few_digits(at, 2);
        at += 3;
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
          if (!try_read_fast(at, *ids)) at = read_value<read_id>(input, start, at, *ids);
        }
      } else if (input.kind == kFloat) {
        count -= fast_paths.read_floats(at, count, floats);
        for (; count; --count, ++floats) {
          if (!try_read_fast(at, *floats)) at = read_value<read_float>(input, start, at, *floats);
        }
      } else {
        const std::string_view word = read_word(input, start, at, count);
        lengths[-1] = word.size();  // A text column's length counts bytes.
        text = append(text, word.data(), word.size());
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
    if (*at == '\n') reject_at(&input, kLineEndsEarly, at);
    if (*at == '-' || read_id(at, count) != ParseStatus::kOk) {
      reject_at(&input, kWrongCount, at);
    }
    return {count, at + (*at == ' ')};
  }

  // Reads a value that the fast paths declined. `start` is where the slot's count is.
  template <auto read, class T>
  [[gnu::noinline]] const char* read_value(const Input& input, const char* start, const char* at,
                                           T& value) const {
    at = skip_blanks(at);
    if (*at == '\n') reject_short(input, start);
    const ParseStatus status = read(at, value);
    if (status != ParseStatus::kOk) reject_at(&input, wrong_value(input, status), at);
    return at + (*at == ' ');
  }

  std::string_view read_word(const Input& input, const char* start, const char* at,
                             uint64_t count) const {
    if (count != 1) reject_at(&input, kNotOneWord, start);
    at = skip_blanks(at);
    if (*at == '\n') reject_short(input, start);
    const std::string_view word(at, token_end(at) - at);
    if (input.logkey && !is_logkey(word)) reject(&input, kWrongLogkey, word);
    return word;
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
    reject_lone_returns();
    if (!ignore_extra_tokens_) reject_at(nullptr, kExtraTokens, at);
    return line_end();
  }

  [[noreturn, gnu::cold]] void reject_width(const Input& input, const char* at) const {
    reject_at(&input, wrong_count(input), at);
  }

  [[noreturn, gnu::cold]] void reject_short(const Input& input, const char* start) const {
    reject_at(&input, kTooFewValues, start);
  }

  [[noreturn, gnu::cold]] void reject_at(const Input* input, std::string problem,
                                         const char* token) const {
    token = skip_blanks(token);
    reject(input, std::move(problem), between(token, token_end(token)));
  }

  const bool ignore_extra_tokens_;
  std::vector<size_t> sparse_id_runs_;  // How many sparse id slots in a row start at each input.
  // The instance being read.
  std::unique_ptr<uint32_t[]> lengths_;
  std::unique_ptr<uint64_t[]> ids_;
  std::unique_ptr<float[]> floats_;
  std::unique_ptr<uint8_t[]> text_;
  size_t room_ = 0;
};

}  // namespace fleetfeed
