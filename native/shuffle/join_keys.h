// A join's key as bytes, which are equal just when the keys are: each id's eight, and each string
// with its end mark.
#pragma once

#include <string>
#include <tuple>

#include "core/fields.h"
#include "core/instance.h"
#include "core/strings.h"

namespace fleetfeed {

struct BadKey {
  enum Problem { kSeveralValues, kRepeated, kUnmatched, kDoubtful };

  Problem problem;
  std::string key;           // Empty if the row has none.
  uint64_t details[2] = {};  // The part and its number of values, or the two rows that repeat.
};

class JoinKey {
 public:
  // A doubtful key has a slot's default, which may stand for a missing value.
  enum State { kSure, kDoubtful, kAbsent };

  // A column, the bytes of each such default, and whether a lone 0 is an empty list.
  using Declared = std::tuple<uint32_t, std::vector<std::string>, bool>;

  JoinKey(std::shared_ptr<const Schema> schema, const std::vector<Declared>& parts)
      : schema_(std::move(schema)) {
    for (const auto& [index, defaults, drops_zeros] : parts) {
      const Column& column = schema_->columns.at(index);
      if (column.kind == kFloat || column.width > 1) throw std::invalid_argument("no such key");
      Part part{index, defaults, drops_zeros && column.sparse(), 0};
      for (uint32_t i = 0; i <= index && part.place != kVaries; ++i) {
        const Column& other = schema_->columns[i];
        if (other.kind != kId && i != index) continue;
        part.place = other.ragged() ? kVaries : part.place + other.width * (i != index);
      }
      parts_.push_back(std::move(part));
    }
  }

  const Schema& schema() const { return *schema_; }

  // Appends the row's key, unless it has none.
  [[gnu::always_inline]] State read(Row row, AppendBuffer<uint8_t>& out) const {
    const size_t start = out.size();
    State state = kSure;
    for (const Part& part : parts_) {
      const size_t before = out.size();
      if (part.place != kVaries) {
        const uint32_t width = row.form().id_width();
        const Field ids{row.data() + row.values_at(*schema_), 0, width};
        store(out.extend(sizeof(uint64_t)), ids.id(part.place));
      } else if (!read_any(part, row, out)) {
        state = kAbsent;
      }
      for (const std::string& each : part.defaults) {
        if (each == text_in(out, before, out.size())) state = std::max(state, kDoubtful);
      }
    }
    if (state == kAbsent) out.truncate(start);
    return state;
  }

  static std::string_view text_in(Span<uint8_t> keys, size_t first, size_t last) {
    return {reinterpret_cast<const char*>(keys.first) + first, last - first};
  }

 private:
  static constexpr size_t kVaries = SIZE_MAX;

  struct Part {
    uint32_t column;
    std::vector<std::string> defaults;
    bool drops_zero;
    size_t place;  // Among a row's ids, if it is an id that all rows have in one place.
  };

  // Returns whether the row has a value there.
  bool read_any(const Part& part, Row row, AppendBuffer<uint8_t>& out) const {
    const Column& column = schema_->columns[part.column];
    const Field field = find_field(*schema_, row, part.column);
    const bool is_text = column.kind == kText;
    const size_t count = !is_text               ? field.count
                         : column.strings == 1u ? 1
                                                : strings_in(field.text());
    if (count > 1) throw BadKey{BadKey::kSeveralValues, "", {size_t(&part - parts_.data()), count}};
    if (count == 0 || (part.drops_zero && field.id(0) == 0)) return false;
    if (is_text) {
      append(out.extend(field.count), field.at, field.count);
    } else {
      store(out.extend(sizeof(uint64_t)), field.id(0));
    }
    return true;
  }

  const std::shared_ptr<const Schema> schema_;
  std::vector<Part> parts_;
};

}  // namespace fleetfeed
