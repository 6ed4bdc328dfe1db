// Lines of slot:value or value:slot pairs, in any order.
#pragma once

#include <unordered_map>

#include "named.h"

namespace fleetfeed {

class PairsParser : public NamedParser {
 public:
  std::vector<bool> seen;  // By input.

  // Each of `names` comes with the index of the input that it feeds.
  PairsParser(std::shared_ptr<RowWriter> writer, std::vector<Input> inputs,
              std::vector<std::pair<std::string, uint32_t>> names, bool value_first)
      : NamedParser(std::move(writer), std::move(inputs)),
        seen(inputs_.size()),
        names_(std::move(names)),
        value_first_(value_first),
        starts_(inputs_.size() + 2) {
    for (const auto& [name, input] : names_) {
      if (input >= inputs_.size()) throw std::out_of_range("no such input");
      places_.emplace(name, places_.size());
    }
    if (places_.size() != names_.size() || names_.empty()) throw std::invalid_argument("bad names");
  }

  Parsed parse(std::string_view text) {
    return for_each_line(text, [this](const char* at) { return read_line(at); });
  }

 private:
  struct Pair {
    uint32_t input;
    std::string_view value;
  };

  const char* read_line(const char* at) {
    if (*(at = skip_blanks(at)) == '\n') return at;
    reject_lone_returns();
    pairs_.clear();
    bool in_order = true;
    for (size_t last = 0; *at != '\n'; at = skip_blanks(at)) {
      const std::string_view token = between(at, token_end(at));
      at += token.size();
      const auto [name, value] = split(token, value_first_);
      if (!find(name, last)) continue;
      in_order &= pairs_.empty() || pairs_.back().input <= names_[last].second;
      pairs_.push_back({names_[last].second, value});
    }
    if (pairs_.empty()) require_plausible();
    if (!in_order) sort_by_input();
    const Pair *next = pairs_.data(), *const end = next + pairs_.size();
    write_instance([&](const Input& input, size_t index) {
      const Pair* const first = next;
      for (; next != end && next->input == index; ++next) add_text(input, next->value, false);
      if (next != first) seen[index] = true;
      if (input.kind == kText && next - first != 1) reject(&input, "a line needs one such pair");
    });
    return at;
  }

  // At the colon next to the name, so that a hashed value may hold more of them.
  std::pair<std::string_view, std::string_view> split(std::string_view token, bool swapped) const {
    size_t colon = swapped ? token.size() - 1 : 0;
    while (colon < token.size() && token[colon] != ':') colon += swapped ? -1 : 1;
    if (colon == 0 || colon >= token.size() - 1) {
      reject(nullptr, value_first_ ? "expected value:slot, found" : "expected slot:value, found",
             token);
    }
    const std::string_view left = token.substr(0, colon), right = token.substr(colon + 1);
    return swapped ? std::pair(right, left) : std::pair(left, right);
  }

  // Most names are the last one again, or the one after it.
  bool find(std::string_view name, size_t& place) const {
    if (name == names_[place].first) return true;
    if (place + 1 < names_.size() && name == names_[place + 1].first) return ++place;
    const auto found = places_.find(name);
    if (found != places_.end()) place = found->second;
    return found != places_.end();
  }

  void sort_by_input() {
    std::fill(starts_.begin(), starts_.end(), 0);
    for (const Pair& pair : pairs_) ++starts_[pair.input + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    sorted_.resize(pairs_.size());
    for (const Pair& pair : pairs_) sorted_[starts_[pair.input]++] = pair;
    pairs_.swap(sorted_);
  }

  // A line without any declared slot would be an empty instance, so it must look like data.
  [[gnu::cold]] void require_plausible() const {
    for (const char* at = skip_blanks(line_start_); *at != '\n'; at = skip_blanks(token_end(at))) {
      const std::string_view token = between(at, token_end(at)),
                             value = split(token, value_first_).second;
      const char* number = value.data();
      float ignored;
      if (places_.count(split(token, !value_first_).first) ||
          read_float_in(EndsAt{number + value.size()}, number, ignored) != Reading::kOk) {
        reject(nullptr, "the line has none of the declared slots, and holds", token);
      }
    }
  }

  const std::vector<std::pair<std::string, uint32_t>> names_;
  std::unordered_map<std::string_view, size_t> places_;  // In names_.
  const bool value_first_;
  std::vector<Pair> pairs_, sorted_;
  std::vector<uint32_t> starts_;
};

}  // namespace fleetfeed
