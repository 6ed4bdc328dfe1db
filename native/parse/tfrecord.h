// Parses TFRecord files of tf.train.Example.
//
//   record   u64 size, u32 checksum of the size, an Example, u32 checksum of that
//   Example  {1: {repeated 1: {1: name, 2: Feature}}}
//   Feature  one of {1: list of bytes, 2: list of floats, 3: list of int64s}; a list is {repeated
//   1}
#pragma once

#include <unordered_map>

#include "core/crc32c.h"
#include "parse/cells.h"

namespace fleetfeed {

constexpr size_t kRecordHeaderSize = 12, kRecordFooterSize = 4;

// Whether the four bytes after the data are its checksum, in TFRecord's masked form.
inline bool is_intact(std::string_view data) {
  const uint32_t crc = crc32c(data);
  return load<uint32_t>(data.data() + data.size()) == (crc >> 15 | crc << 17) + 0xa282ead8;
}

// The offset of the first record's header, or -1 if there is none.
inline int64_t find_record(std::string_view data) {
  for (size_t at = 0; at + kRecordHeaderSize <= data.size(); ++at) {
    if (load<uint32_t>(&data[at + 4]) == 0 && is_intact(data.substr(at, 8))) return at;
  }
  return -1;
}

class TfRecordParser : public CellParser {
 public:
  std::vector<uint8_t> seen;  // By column, whether any record had it.

  TfRecordParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules,
                 std::vector<std::string> names)
      : CellParser(std::move(writer), std::move(targets), std::move(rules)),
        seen(column_count_),
        names_(std::move(names)),
        features_(column_count_) {
    if (names_.size() != column_count_) throw std::invalid_argument("names are missing");
    for (const std::string& name : names_) {
      sources_.push_back(indices_.emplace(name, indices_.size()).first->second);
    }
  }

  // Stops before a record that goes on past the data.
  Parsed parse(std::string_view data) {
    std::string_view rest = data;
    for (line_ = 0; rest.size() >= kRecordHeaderSize; ++line_) {
      if (!is_intact(rest.substr(0, 8))) {
        throw BadLine{line_, -1, "the checksum of the record's size is wrong", "", "", true};
      }
      const uint64_t size = load<uint64_t>(rest.data());
      if (size > rest.size() || kRecordHeaderSize + size + kRecordFooterSize > rest.size()) break;
      try {
        read_example(rest.substr(kRecordHeaderSize, size));
      } catch (BadLine& bad) {
        skip_or_rethrow(bad);
      }
      rest.remove_prefix(kRecordHeaderSize + size + kRecordFooterSize);
    }
    return {line_, data.size() - rest.size()};
  }

 private:
  enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
  enum ListKind { kBytesList = 1, kFloatList = 2, kInt64List = 3 };

  void read_example(std::string_view example) {
    if (!is_intact(example)) reject(nullptr, "the record's checksum is wrong");
    std::fill(features_.begin(), features_.end(), std::nullopt);
    for_each_field(example, [&](uint64_t number, WireType type, std::string_view features) {
      // A SequenceExample has its lists in field 2, and its context where an Example has features.
      if (number > 2 || type != kSized) reject_example();
      if (number == 1) for_each_message(features, [&](auto, auto entry) { read_entry(entry); });
    });
    write_instance([&](const Target& target, size_t column) {
      const std::optional<std::string_view> feature = features_[sources_[column]];
      seen[column] |= feature || has_absent_cell(column);
      if (feature) add_feature(target, *feature);
      return feature.has_value();
    });
  }

  void read_entry(std::string_view entry) {
    std::string_view name, feature;
    for_each_message(entry,
                     [&](uint64_t number, auto bytes) { (number == 1 ? name : feature) = bytes; });
    if (const auto found = indices_.find(name); found != indices_.end()) {
      features_[found->second] = feature;
    }
  }

  void add_feature(const Target& target, std::string_view feature) {
    bool is_empty = true;
    for_each_message(feature, [&](uint64_t kind, std::string_view list) {
      for_each_field(list, [&](uint64_t, WireType type, std::string_view values) {
        is_empty &= values.empty() && kind != kBytesList;
        add_values(target, kind, type, values);
      });
    });
    if (is_empty) add_missing_cell(target);
  }

  // Numbers come packed in one field, or each in a field of its own.
  void add_values(const Target& target, uint64_t kind, WireType type, std::string_view values) {
    if (kind == kBytesList && type == kSized) {
      add_item(target, values, false);
    } else if (kind == kFloatList && (type == kSized || type == kFixed32)) {
      while (!values.empty()) add_real(target, load<float>(take(values, 4).data()), 0x1p24);
    } else if (kind == kInt64List && (type == kSized || type == kVarint)) {
      while (!values.empty()) add_integer(target, int64_t(take_varint(values)));
    } else {
      reject_example();
    }
  }

  // Calls visit(number, wire type, the value's bytes) for each field of a protobuf message.
  template <class Visit>
  void for_each_field(std::string_view message, Visit visit) const {
    while (!message.empty()) {
      const uint64_t tag = take_varint(message);
      const auto type = WireType(tag & 7);
      uint64_t size = type == kFixed32 ? 4 : 8;
      if (type == kSized) {
        size = take_varint(message);
      } else if (type == kVarint) {
        std::string_view after = message;
        take_varint(after);
        size = message.size() - after.size();
      } else if (type != kFixed32 && type != kFixed64) {
        reject_example();
      }
      visit(tag >> 3, type, take(message, size));
    }
  }

  // For a message whose fields are all messages or strings.
  template <class Visit>
  void for_each_message(std::string_view message, Visit visit) const {
    for_each_field(message, [&](uint64_t number, WireType type, std::string_view bytes) {
      if (type != kSized) reject_example();
      visit(number, bytes);
    });
  }

  uint64_t take_varint(std::string_view& bytes) const {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = take(bytes, 1)[0];
      value |= uint64_t{byte & 0x7fu} << shift;
      if (byte < 0x80) return value;
    }
    reject_example();
  }

  std::string_view take(std::string_view& bytes, uint64_t size) const {
    if (size > bytes.size()) reject_example();
    const std::string_view taken(bytes.data(), size);
    bytes.remove_prefix(size);
    return taken;
  }

  [[noreturn, gnu::cold]] void reject_example() const {
    reject(nullptr, "the record is not a tf.train.Example");
  }

  const std::vector<std::string> names_;                  // By column.
  std::unordered_map<std::string_view, size_t> indices_;  // Of the distinct names.
  std::vector<size_t> sources_;                           // By column, its name's index.
  std::vector<std::optional<std::string_view>> features_;
};

}  // namespace fleetfeed
