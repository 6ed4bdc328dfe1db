// Finds the names that slots want in records that carry their own, as JSON objects do.
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "parse/escapes.h"
#include "parse/text.h"

namespace fleetfeed {

// Gives all cases of a letter beyond ASCII one code. The bindings set it to Python's tables.
inline uint32_t (*fold_letter)(uint32_t) = [](uint32_t code) { return code; };

// As in a header, the exact name wins, and otherwise case does not matter.
class Keys {
 public:
  struct Match {
    size_t index;
    bool is_exact;
  };

  Keys() = default;
  Keys(const Keys&) = delete;  // The maps point into `texts_`.

  size_t size() const { return exact_.size(); }

  // Returns the name's index, which counts distinct names.
  size_t add(std::string_view name) {
    const auto [entry, is_new] = exact_.emplace(texts_.emplace_back(name), size());
    if (!is_new) return entry->second;
    fold(name, texts_.emplace_back());
    const auto [folded, is_alone] = folded_.emplace(texts_.back(), entry->second);
    if (!is_alone) folded->second = kSeveral;
    has_capitals_ |= texts_.back() != name;
    return entry->second;
  }

  std::optional<Match> find(std::string_view key) {
    if (const auto found = exact_.find(key); found != exact_.end()) return {{found->second, true}};
    fold(key, scratch_);
    if (!has_capitals_ && scratch_ == key) return {};
    const auto found = folded_.find(scratch_);
    if (found == folded_.end() || found->second == kSeveral) return {};
    return {{found->second, false}};
  }

  // As `find`, for the key at this place in its record. Most repeat the last record's, in order.
  [[gnu::always_inline]] std::optional<Match> find_at(size_t place, std::string_view key) {
    if (place < last_keys_.size() && last_keys_[place].first == key)
      return last_keys_[place].second;
    return find_and_remember(place, key);
  }

 private:
  static constexpr size_t kSeveral = SIZE_MAX, kMostPlaces = 4096;

  std::optional<Match> find_and_remember(size_t place, std::string_view key) {
    if (place >= kMostPlaces) return find(key);
    auto& [last_key, match] =
        place < last_keys_.size() ? last_keys_[place] : last_keys_.emplace_back();
    last_key = key;
    return match = find(key);
  }

  static void fold(std::string_view key, std::string& folded) {
    folded.clear();
    for (key = trimmed(key); !key.empty();) {
      if (uint32_t code; uint8_t(key[0]) >= 0x80 && take_character(key, code)) {
        append_utf8(folded, fold_letter(code));
      } else {
        folded += lower(key[0]);
        key.remove_prefix(1);
      }
    }
  }

  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, size_t> exact_, folded_;
  std::vector<std::pair<std::string, std::optional<Match>>> last_keys_;
  bool has_capitals_ = false;
  std::string scratch_;
};

}  // namespace fleetfeed
