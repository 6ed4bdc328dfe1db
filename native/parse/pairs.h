// Parses lines of slot:value or value:slot pairs, in any order.
#pragma once

#include "parse/keyed.h"

namespace fleetfeed {

class PairsParser : public KeyedParser {
 public:
  // `names` are those of the columns, and must all differ.
  PairsParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules,
              std::vector<std::string> names, bool value_first)
      : KeyedParser(std::move(writer), std::move(targets), std::move(rules), std::move(names)),
        value_first_(value_first),
        starts_(names_.size() + 1) {
    for (const std::string& name : names_) {
      keys_.add(name);
      name_words_.push_back(load<uint64_t>((name + std::string(8, '\0')).data()));
    }
    if (keys_.size() != column_count_ || names_.empty()) throw std::invalid_argument("bad names");
  }

  Parsed parse(std::string_view text) {
    return for_each_line(text, [this](const char* at) { return read_line(at); });
  }

 private:
  struct Pair {
    uint32_t name;  // Its index in names_.
    std::string_view value;
  };

  const char* read_line(const char* at) {
    at = skip_blanks(at);
    if (*at == '\n') return at;
    reject_lone_returns();
    pairs_.clear();
    in_other_case_.clear();
    bool in_order = true;
    for (size_t previous = 0; *at != '\n'; at = skip_blanks(at)) {
      const auto [name, value] = take_pair(at);
      const std::optional<Keys::Match> match = find_name(name, previous);
      if (!match) continue;
      (match->is_exact ? pairs_ : in_other_case_).push_back({uint32_t(match->index), value});
      in_order &= match->is_exact && previous <= match->index;
      previous = match->index;
    }
    if (in_other_case_.size()) add_other_cases();
    if (pairs_.size() == 0) require_plausible();
    if (!in_order) sort_by_name();
    const Span<Pair> pairs = pairs_;
    const Pair *next = pairs.first, *const end = pairs.last;
    write_instance([&](const Target& target, size_t column) {
      const Pair* const first = next;
      for (; next != end && next->name == column; ++next) {
        if (target.is_plain && try_add_usual(target, next->value, Form::kBare)) continue;
        const bool is_alone = next == first && (next + 1 == end || next[1].name != column);
        add_any_cell(target, next->value, Form::kBare, is_alone);
      }
      const size_t count = next - first;
      note_seen(column, count);
      if (!count && target.width && !target.default_count && !has_absent_cell(column)) {
        refuse(target, "the slot is dense and has no default=, but the line has no pair named",
               names_[column]);
      }
      if (target.type == Target::kLineField && count != 1)
        refuse(target, "a line needs one such pair");
      return count != 0;
    });
    return at;
  }

  // The name and the value of the token at `at`, which moves past it.
  std::pair<std::string_view, std::string_view> take_pair(const char*& at) const {
    const char* const start = at;
#ifdef FLEETFEED_SSE2
    // The usual token is short, and has one colon with something on either side.
    uint32_t ends = 0, colons = 0;  // A bit for each of the next 32 bytes.
    for (unsigned offset : {0, 16}) {
      const __m128i text = load<__m128i>(start + offset);
      ends |= uint32_t(_mm_movemask_epi8(_mm_cmplt_epi8(text, _mm_set1_epi8('!')))) << offset;
      colons |= uint32_t(_mm_movemask_epi8(_mm_cmpeq_epi8(text, _mm_set1_epi8(':')))) << offset;
    }
    colons &= ends ^ (ends - 1);  // Drops those after the first end.
    if (ends && colons > 1 && (colons & (colons - 1)) == 0) {
      const char* const colon = start + __builtin_ctz(colons);
      at = start + __builtin_ctz(ends);
      if (ends_token(*at) && colon + 1 < at) {
        const std::string_view left = between(start, colon), right = between(colon + 1, at);
        return value_first_ ? std::pair(right, left) : std::pair(left, right);
      }
    }
#endif
    at = token_end(start);
    return split(between(start, at), value_first_);
  }

  // Splits a token at the colon next to the name, so that a hashed value may hold more colons.
  std::pair<std::string_view, std::string_view> split(std::string_view token, bool swapped) const {
    const size_t colon = swapped ? token.rfind(':') : token.find(':');
    if (colon == 0 || colon >= token.size() - 1) {
      reject(nullptr, value_first_ ? "expected value:slot, found" : "expected slot:value, found",
             token);
    }
    const std::string_view left = token.substr(0, colon), right = token.substr(colon + 1);
    return swapped ? std::pair(right, left) : std::pair(left, right);
  }

  // A name usually follows the previous one or repeats it, which saves a look in the hash table.
  std::optional<Keys::Match> find_name(std::string_view name, size_t previous) {
    if (previous + 1 < names_.size() && is_named(name, previous + 1)) return {{previous + 1, true}};
    if (is_named(name, previous)) return {{previous, true}};
    return keys_.find(name);
  }

  void add_other_cases() {
    std::vector<bool> has_exact(column_count_);
    for (const Pair& pair : Span<Pair>(pairs_)) has_exact[pair.name] = true;
    for (const Pair& pair : Span<Pair>(in_other_case_)) {
      if (takes_other_case(pair.name, has_exact[pair.name])) pairs_.push_back(pair);
    }
  }

  bool is_named(std::string_view name, size_t index) const {
    const std::string& known = names_[index];
    if (name.size() != known.size() || name.size() > 8) return name == known;
    return (load<uint64_t>(name.data()) & byte_mask(name.size())) == name_words_[index];
  }

  // A counting sort, which keeps the values of each name in their order.
  void sort_by_name() {
    const Span<Pair> pairs = pairs_;
    std::fill(starts_.begin(), starts_.end(), 0);
    for (const Pair& pair : pairs) ++starts_[pair.name + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    sorted_.clear();
    Pair* const sorted = sorted_.extend(pairs.size());
    for (const Pair& pair : pairs) sorted[starts_[pair.name]++] = pair;
    std::swap(pairs_, sorted_);
  }

  // A line without any declared slot would be an empty instance, so it must look like data.
  [[gnu::cold]] void require_plausible() {
    for (const char* at = skip_blanks(line_start_); *at != '\n'; at = skip_blanks(token_end(at))) {
      const std::string_view token = between(at, token_end(at));
      const std::string_view value = split(token, value_first_).second;
      const char* number = value.data();
      float ignored;
      if (keys_.find(split(token, !value_first_).first) ||
          read_float_in(EndsAt{number + value.size()}, number, ignored) != ParseStatus::kOk) {
        reject(nullptr, "the line has none of the declared slots, and holds", token);
      }
    }
  }

  Keys keys_;
  std::vector<uint64_t> name_words_;  // The first eight bytes of each name.
  const bool value_first_;
  AppendBuffer<Pair> pairs_, in_other_case_, sorted_;
  std::vector<uint32_t> starts_;
};

}  // namespace fleetfeed
