// Layer-wise sampling for tree-based deep models (TDM).
#pragma once

#include <string>
#include <unordered_map>

#include "core/writer.h"
#include "core/xxh64.h"

namespace fleetfeed {

struct Tree {
  struct Level {
    std::vector<uint64_t> codes, ids;  // By rising code.
  };

  uint64_t branch;
  std::vector<Level> levels;  // From the first that is sampled to the leaves.
};

struct TdmPlan {
  std::vector<uint32_t> negatives;  // By level.
  uint32_t target, label;           // Columns.
  std::vector<uint32_t> histories;  // Columns whose items become their ancestors.
  uint64_t seed;
  bool label_is_guessed;  // Then anything but 0 or 1 shows that it is some other slot.
};

// A row becomes, on each level of the tree, its target's ancestor and some negative samples. All
// rows are first noted and then sampled, both in parts of any size.
class TdmSampler {
 public:
  // A row's random draws depend on its piece's identity and its record in that piece.
  TdmSampler(std::shared_ptr<const Schema> schema, Tree tree, TdmPlan plan,
             PieceStarts piece_identities)
      : tree_(std::move(tree)),
        plan_(std::move(plan)),
        piece_identities_(std::move(piece_identities)),
        samples_by_piece_(piece_identities_.size()),
        writer_(schema),
        copies_(schema->columns.size()) {
    std::vector<uint32_t> columns = plan_.histories;
    columns.insert(columns.end(), {plan_.target, plan_.label});
    for (uint32_t column : columns) {
      if (schema->columns.at(column).kind != kId) throw std::invalid_argument("no id slot");
    }
    if (tree_.branch < 2 || tree_.levels.empty() || plan_.negatives.size() != tree_.levels.size()) {
      throw std::invalid_argument("the plan does not fit the tree");
    }
    const Tree::Level& leaves = tree_.levels.back();
    for (size_t i = 0; i < leaves.ids.size(); ++i) leaf_codes_[leaves.ids[i]] = leaves.codes.at(i);
    for (uint32_t count : plan_.negatives) samples_per_row_ += 1 + uint64_t{count};
  }

  const std::vector<uint64_t>& samples_by_piece() const { return samples_by_piece_; }

  // A list that grew by itself would for a moment be held twice.
  void reserve(size_t rows) { numbers_.reserve(rows); }

  void note(const Store& rows) {
    rows.scan([&](Row row) {
      if (!has_target(row)) return;
      numbers_.push_back(rows.storage.number_of(row));
      samples_by_piece_.at(numbers_.back() >> kRecordBits) += samples_per_row_;
    });
    is_sorted_ = false;
  }

  // The samples of each row that has a target, in the rows' order. They are numbered densely within
  // each piece, in the order of their rows' numbers.
  Store samples_of(const Store& rows) {
    if (!std::exchange(is_sorted_, true)) std::sort(numbers_.begin(), numbers_.end());
    const auto find = [&](uint64_t number) {
      return std::lower_bound(numbers_.begin(), numbers_.end(), number);
    };
    InterruptPoller poller;
    for (Row row : rows.rows) {
      poller.advance(samples_per_row_);
      if (!has_target(row)) continue;
      const uint64_t number = rows.storage.number_of(row);
      const uint64_t piece_start = number >> kRecordBits << kRecordBits;
      writer_.next_number = piece_start + (find(number) - find(piece_start)) * samples_per_row_;
      sample(row, instance_number(number, piece_identities_));
    }
    return writer_.take();
  }

 private:
  static Field field_of(const uint64_t* ids, size_t count) {
    return {reinterpret_cast<const uint8_t*>(ids), uint32_t(count)};
  }

  // No node has the id 0, which is how Paddle's files mark an empty slot.
  bool has_target(Row row) const {
    const Field target = find_field(writer_.schema(), row, plan_.target);
    return target.count > 1 || (target.count == 1 && target.id(0) != 0);
  }

  void sample(Row row, uint64_t identity) {
    split(writer_.schema(), row, original_);
    const Field label = original_[plan_.label];
    if (label.count != 1) {
      throw InvalidKey("the label slot has " + std::to_string(label.count) + " values, not one");
    }
    if (plan_.label_is_guessed && label.id(0) > 1) {
      throw InvalidKey("the label slot holds " + std::to_string(label.id(0)) +
                       "; name the true one with label_slot");
    }
    const uint64_t item = original_[plan_.target].id(0), zero = 0;
    const auto leaf = leaf_codes_.find(item);
    if (leaf == leaf_codes_.end()) {
      throw InvalidKey("the target " + std::to_string(item) + " is not a leaf of the tree");
    }
    fields_ = original_;
    uint64_t& target = copy_ids(plan_.target).front();
    for (size_t level = tree_.levels.size(); level--;) {
      for (uint32_t column : plan_.histories) {
        for (uint64_t& id : copy_ids(column)) id = ancestor_id(id, level);
      }
      const std::vector<uint64_t>& ids = tree_.levels[level].ids;
      const size_t positive = ancestor_index(leaf->second, level);
      target = positive < ids.size() ? ids[positive] : 0;
      fields_[plan_.label] = label;
      writer_.write(fields_);

      fields_[plan_.label] = field_of(&zero, 1);
      const size_t others = ids.size() - (positive < ids.size());
      for (uint64_t draw = 0; draw < plan_.negatives[level]; ++draw) {
        const uint64_t words[] = {identity, level, draw};
        const size_t index = __uint128_t{xxh64(words, sizeof words, plan_.seed)} * others >> 64;
        target = ids.at(index + (index >= positive));
        writer_.write(fields_);
      }
    }
  }

  // Points the column's field at a fresh copy of its ids, which the caller may change.
  std::vector<uint64_t>& copy_ids(uint32_t column) {
    std::vector<uint64_t>& ids = copies_[column];
    ids.resize(original_[column].count);
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = original_[column].id(i);
    fields_[column] = field_of(ids.data(), ids.size());
    return ids;
  }

  // The ancestor's index among the level's nodes, or their count if the tree lacks that node.
  size_t ancestor_index(uint64_t code, size_t level) const {
    for (size_t at = tree_.levels.size() - 1; at > level; --at) code = (code - 1) / tree_.branch;
    const std::vector<uint64_t>& codes = tree_.levels[level].codes;
    const auto found = std::lower_bound(codes.begin(), codes.end(), code);
    return found != codes.end() && *found == code ? found - codes.begin() : codes.size();
  }

  uint64_t ancestor_id(uint64_t item, size_t level) const {
    const auto leaf = leaf_codes_.find(item);
    if (leaf == leaf_codes_.end()) return item;
    const size_t index = ancestor_index(leaf->second, level);
    return index < tree_.levels[level].ids.size() ? tree_.levels[level].ids[index] : 0;
  }

  const Tree tree_;
  const TdmPlan plan_;
  const PieceStarts piece_identities_;
  std::unordered_map<uint64_t, uint64_t> leaf_codes_;
  uint64_t samples_per_row_ = 0;
  PageVector<uint64_t> numbers_;  // Of the rows that have a target.
  bool is_sorted_ = true;
  std::vector<uint64_t> samples_by_piece_;
  RowWriter writer_;
  Fields original_, fields_;
  std::vector<std::vector<uint64_t>> copies_;
};

}  // namespace fleetfeed
