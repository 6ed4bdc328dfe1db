// A row becomes, on each level of the tree, its target's ancestor and some negative samples.
#include "features/tdm.h"

#include <string>
#include <unordered_map>

#include "core/sort.h"
#include "core/writer.h"
#include "core/xxh64.h"

namespace fleetfeed {
namespace {

Field field_of(const uint64_t* ids, size_t count) {
  return {reinterpret_cast<const uint8_t*>(ids), uint32_t(count)};
}

class TdmSampler {
 public:
  TdmSampler(const Store& store, const Tree& tree, const TdmPlan& plan)
      : store_(store), tree_(tree), plan_(plan), writer_(store.schema) {
    std::vector<uint32_t> columns = plan_.histories;
    columns.insert(columns.end(), {plan_.target, plan_.label});
    for (uint32_t column : columns) {
      if (store.schema->columns.at(column).kind != kId) throw std::invalid_argument("no id slot");
    }
    if (tree_.branch < 2 || tree_.levels.empty() || plan_.negatives.size() != tree_.levels.size()) {
      throw std::invalid_argument("the plan does not fit the tree");
    }
    const Tree::Level& leaves = tree_.levels.back();
    for (size_t i = 0; i < leaves.ids.size(); ++i) leaf_codes_[leaves.ids[i]] = leaves.codes.at(i);
    for (uint32_t count : plan_.negatives) samples_per_row_ += 1 + uint64_t{count};
    copies_.resize(store.schema->columns.size());
  }

  std::pair<Store, std::vector<uint64_t>> run(const PieceStarts& piece_identities) {
    InterruptPoller poller;
    PageVector<KeyedRow> kept;
    for (Row row : store_.rows) {
      if (has_target(row)) kept.push_back({store_.storage.number_of(row), row});
      poller.advance(1);
    }
    PageVector<KeyedRow> by_number = kept;
    sort_by_key(by_number);
    // Samples are numbered densely within each piece, in the order of their rows' numbers.
    const auto find_row = [&](uint64_t number) {
      return std::partition_point(by_number.begin(), by_number.end(),
                                  [number](const KeyedRow& entry) { return entry.key < number; });
    };
    std::vector<uint64_t> samples_by_piece(piece_identities.size());
    for (auto [number, row] : kept) {
      const uint64_t piece = number >> kRecordBits, piece_start = piece << kRecordBits;
      writer_.next_number =
          piece_start + (find_row(number) - find_row(piece_start)) * samples_per_row_;
      samples_by_piece.at(piece) += samples_per_row_;
      sample(row, instance_number(number, piece_identities));
      poller.advance(samples_per_row_);
    }
    return {writer_.take(), std::move(samples_by_piece)};
  }

 private:
  // No node has the id 0, which is how Paddle's files mark an empty slot.
  bool has_target(Row row) const {
    const Field target = find_field(*store_.schema, row, plan_.target);
    return target.count > 1 || (target.count == 1 && target.id(0) != 0);
  }

  void sample(Row row, uint64_t identity) {
    split(*store_.schema, row, original_);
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

  const Store& store_;
  const Tree& tree_;
  const TdmPlan& plan_;
  std::unordered_map<uint64_t, uint64_t> leaf_codes_;
  uint64_t samples_per_row_ = 0;
  RowWriter writer_;
  Fields original_, fields_;
  std::vector<std::vector<uint64_t>> copies_;
};

}  // namespace

std::pair<Store, std::vector<uint64_t>> tdm_sample(const Store& store, const Tree& tree,
                                                   const TdmPlan& plan,
                                                   const PieceStarts& piece_identities) {
  return TdmSampler(store, tree, plan).run(piece_identities);
}

}  // namespace fleetfeed
