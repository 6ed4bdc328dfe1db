// Parses TFRecord files of tf.train.Example and tf.train.SequenceExample.
//
//   record   u64 size, u32 checksum of the size, an Example, u32 checksum of that
//   Example  {1: {repeated 1: {1: name, 2: Feature}}}
//            A SequenceExample adds {2: {repeated 1: {1: name, 2: {repeated 1: Feature}}}}.
//   Feature  one of {1: bytes, 2: floats, 3: int64s}, each of which is {repeated 1}
#pragma once

#include "core/crc32c.h"
#include "parse/keyed.h"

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

class TfRecordParser : public KeyedParser {
 public:
  TfRecordParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules,
                 std::vector<std::string> names)
      : KeyedParser(std::move(writer), std::move(targets), std::move(rules), std::move(names)) {
    for (const std::string& name : names_) sources_.push_back(keys_.add(name));
  }

  // Stops before a record that goes on past the data.
  Parsed parse(std::string_view data) {
    std::string_view rest = data;
    for (line_ = 0; rest.size() >= kRecordHeaderSize; ++line_) {
      if (!is_intact(rest.substr(0, 8))) reject_file("the checksum of the record's size is wrong");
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

  // A Feature, or a sequence of them.
  struct Entry {
    std::string_view bytes;
    bool is_there = false, is_sequence = false;
  };

  void read_example(std::string_view example) {
    if (!is_intact(example)) reject(nullptr, "the record's checksum is wrong");
    exact_.assign(keys_.size(), {});
    in_other_case_.assign(keys_.size(), {});
    size_t place = 0;
    for_each_message(example, [&](uint64_t number, std::string_view entries) {
      if (number != 1 && number != 2) reject_example();
      for_each_message(entries, [&](auto, auto entry) { read_entry(entry, place++, number == 2); });
    });
    write_instance([&](const Target& target, size_t column) {
      const Entry &exact = exact_[sources_[column]], &other = in_other_case_[sources_[column]];
      const Entry& entry =
          other.is_there && takes_other_case(column, exact.is_there) ? other : exact;
      note_seen(column, entry.is_there);
      if (entry.is_sequence) {
        add_sequence(target, entry.bytes);
      } else if (entry.is_there && !add_feature(target, entry.bytes, true)) {
        target.is_ragged() ? add_empty_list(target) : add_missing_cell(target);
      }
      return entry.is_there;
    });
  }

  void read_entry(std::string_view bytes, size_t place, bool is_sequence) {
    std::string_view name, value;
    for_each_message(bytes,
                     [&](uint64_t number, auto part) { (number == 1 ? name : value) = part; });
    const std::optional<Keys::Match> match = keys_.find_at(place, name);
    if (!match) return;
    Entry& entry = (match->is_exact ? exact_ : in_other_case_)[match->index];
    if (entry.is_there && entry.is_sequence != is_sequence) {
      reject(nullptr, "both the context and a list of the record are named", name);
    }
    entry = {value, true, is_sequence};
  }

  void add_sequence(const Target& target, std::string_view steps) {
    if (steps.empty()) add_empty_list(target);
    for_each_message(steps, [&](auto, std::string_view feature) {
      if (!add_feature(target, feature, false)) add_missing(target);
    });
  }

  // Returns whether it has values.
  bool add_feature(const Target& target, std::string_view feature, bool is_cell) {
    bool has_values = false;
    for_each_message(feature, [&](uint64_t kind, std::string_view list) {
      for_each_field(list, [&](uint64_t, WireType type, std::string_view values) {
        const bool is_alone = !has_values && values.end() == list.end();
        has_values |= !values.empty() || kind == kBytesList;
        if (kind == kBytesList && type == kSized) {
          add_string(target, values, is_cell && is_alone);
        } else {
          add_numbers(target, kind, type, values);
        }
      });
    });
    return has_values;
  }

  // The format has one type for text and for other bytes.
  void add_string(const Target& target, std::string_view bytes, bool is_cell) {
    if (target.is_hashed() && !is_utf8(bytes)) return add_bytes(target, bytes);
    if (is_cell && (bytes.empty() || !target.separator.empty())) {
      return add_string_cell(target, bytes);
    }
    add_item(target, bytes, Form::kString);
  }

  // Numbers come packed in one field, or each in a field of its own.
  void add_numbers(const Target& target, uint64_t kind, WireType type, std::string_view values) {
    if (kind == kFloatList && (type == kSized || type == kFixed32)) {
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

  Keys keys_;
  std::vector<size_t> sources_;               // By column, its name's index.
  std::vector<Entry> exact_, in_other_case_;  // By name.
};

}  // namespace fleetfeed
