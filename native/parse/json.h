// Parses JSON lines. A dot in a column's name leads into an object, or is part of a key.
#pragma once

#include <map>

#include "parse/json_text.h"
#include "parse/keyed.h"

namespace fleetfeed {

class JsonParser : public KeyedParser {
 public:
  JsonParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules,
             std::vector<std::string> names)
      : KeyedParser(std::move(writer), std::move(targets), std::move(rules), std::move(names)) {
    for (const std::string& name : names_) sources_.push_back(add_name(name));
    for (auto& [path, node] : nodes_) {
      const auto keys = nodes_.find(path + "keys."), values = nodes_.find(path + "values.");
      if (keys != nodes_.end() && keys->second.is_column) node.map_keys = &keys->second;
      if (values != nodes_.end()) node.map_values = &values->second;
    }
  }

  Parsed parse(std::string_view text) {
    return for_each_line(text, [this](const char* at) { return read_line(at); });
  }

 private:
  static constexpr unsigned kMaxDepth = 500;

  // What a line has under one name.
  struct Found {
    AppendBuffer<JsonValue> values;
    size_t mentions = 0;  // Of values and lists. Only a change in it has a meaning.
    bool is_there = false, is_list = false;
  };

  // A place in a line that some column's name leads to, or through.
  struct Node {
    bool is_column = false;
    Found exact, in_other_case;
    bool has_item_in_other_case = false;  // An item of a list has the name only in another case.
    std::vector<Node*> columns;           // Those here or further in.
    Keys keys;
    std::vector<Node*> children;  // By key.
    Node *map_keys = nullptr, *map_values = nullptr;
    bool was_map = false, was_struct = false;

    Found& found(bool is_exact) { return is_exact ? exact : in_other_case; }
  };

  // How the text got to a value.
  struct Way {
    bool is_exact, is_in_list;
    unsigned depth;
  };

  // Nodes are known by their paths, in which each part ends in a dot.
  Node* add_name(const std::string& name) {
    const std::string path = name + '.';
    Node& column = nodes_[path];
    if (std::exchange(column.is_column, true)) return &column;
    column.columns.push_back(&column);
    for (size_t start = 0; start != path.size(); start = path.find('.', start) + 1) {
      Node& node = nodes_[path.substr(0, start)];
      node.columns.push_back(&column);
      for (size_t end = start; (end = path.find('.', end)) != path.npos; ++end) {
        if (node.keys.add(path.substr(start, end - start)) == node.children.size()) {
          node.children.push_back(&nodes_[path.substr(0, end + 1)]);
        }
      }
    }
    return &column;
  }

  const char* read_line(const char* at) {
    text_.begin(at);
    if (text_.peek() == '\n') return text_.position();
    if (text_.peek() != '{') reject_other_value();
    for (Node* column : root_.columns) {
      for (Found* found : {&column->exact, &column->in_other_case}) {
        found->values.clear();
        found->is_there = found->is_list = false;
      }
      column->has_item_in_other_case = false;
    }
    counts_.clear();
    try {
      read_object(root_, {true, false, 0});
      if (text_.peek() != '\n') throw BadJson{"the line goes on after its object"};
    } catch (const BadJson& bad) {
      reject_lone_returns();
      reject_text(bad.problem);
    }
    write_instance([&](const Target& target, size_t column) { return add_column(target, column); });
    return text_.position();
  }

  void read_value(Node* node, Way way) {
    if (++way.depth > kMaxDepth) throw BadJson{"it is nested too deeply"};
    const char first = text_.peek();
    if (first == '[') {
      if (node) note_list(*node, way);
      text_.for_each_item([&] { read_item(node, way); });
    } else if (first == '{' && node) {
      note(*node, {JsonValue::kObject, {}}, way);
      read_object(*node, way);
    } else if (first == '{') {
      text_.for_each_member([&](std::string_view) { read_value(nullptr, way); });
    } else {
      const JsonValue value = text_.take_scalar(node);
      if (node) note(*node, value, way);
    }
  }

  // An item that lacks a key still has its place in that key's list.
  void read_item(Node* node, Way way) {
    way.is_in_list = true;
    const bool is_leaf = !node || node->children.empty();
    if (is_leaf || text_.peek() == '[') return read_value(node, way);
    const size_t first = counts_.size();
    for (Node* column : node->columns) counts_.push_back(mentions_of(*column));
    read_value(node, way);
    for (size_t i = 0; i < node->columns.size(); ++i) {
      Node& column = *node->columns[i];
      if (mentions_of(column) == counts_[first + i]) {
        for (Found* found : {&column.exact, &column.in_other_case}) {
          found->values.push_back({JsonValue::kNull, {}});
          found->is_list = true;
        }
      } else if (way.is_exact && column.exact.mentions == counts_[first + i].first) {
        column.has_item_in_other_case = true;
      }
    }
    counts_.resize(first);
  }

  static std::pair<size_t, size_t> mentions_of(const Node& column) {
    return {column.exact.mentions, column.in_other_case.mentions};
  }

  void read_object(Node& node, Way way) {
    if (node.map_keys && way.depth && is_map(node, way)) return read_map(node, way);
    size_t place = 0;
    text_.for_each_member([&](std::string_view key) {
      const auto match = node.keys.find_at(place++, key);
      if (!match) return read_value(nullptr, way);
      read_value(node.children[match->index],
                 {way.is_exact && match->is_exact, way.is_in_list, way.depth});
    });
  }

  // Whether the object that comes next lacks the members "keys" and "values" that slots read.
  bool is_map(Node& node, Way way) {
    bool has_members = false, has_parts = false;
    const char* const start = text_.position();
    text_.for_each_member([&](std::string_view key) {
      const auto match = node.keys.find(key);
      const Node* const member = match ? node.children[match->index] : nullptr;
      has_members = true;
      has_parts |= member && (member == node.map_keys || member == node.map_values);
      read_value(nullptr, way);
    });
    text_.return_to(start);
    if (has_members) (has_parts ? node.was_struct : node.was_map) = true;
    if (node.was_map && node.was_struct) {
      reject_file(
          "some objects have a member \"keys\" or \"values\", and others look like maps (write "
          "each as {\"keys\": [...], \"values\": [...]}), in",
          name_of(*node.map_keys));
    }
    return !has_parts;
  }

  void read_map(Node& node, Way way) {
    for (Node* part : {node.map_keys, node.map_values}) {
      if (part) note_list(*part, way);
    }
    text_.for_each_member([&](std::string_view key) {
      note(*node.map_keys, {JsonValue::kString, key}, {way.is_exact, true, way.depth});
      const char* const start = text_.position();
      // A slot may also read one member of the map by its name.
      const auto match = node.keys.find(key);
      Node* const member = match ? node.children[match->index] : nullptr;
      if (member) {
        read_value(member, {way.is_exact && match->is_exact, way.is_in_list, way.depth});
        text_.return_to(start);
      }
      read_item(node.map_values, way);
    });
  }

  void note_list(Node& node, Way way) {
    node.found(way.is_exact).is_there = true;
    for (Node* column : node.columns) {
      Found& found = column->found(way.is_exact);
      if (!way.is_in_list) require_first(*column, found);
      found.is_list = true;
      ++found.mentions;
    }
  }

  void note(Node& node, JsonValue value, Way way) {
    if (!node.is_column) return;
    Found& found = node.found(way.is_exact);
    found.is_there = true;
    found.is_list |= way.is_in_list;
    if (value.kind == JsonValue::kNull && !way.is_in_list) return;
    if (!way.is_in_list) require_first(node, found);
    found.values.push_back(value);
    ++found.mentions;
  }

  void require_first(const Node& node, const Found& found) const {
    if (found.values.size() == 0 && !found.is_list) return;
    reject(nullptr, "the line has two values named", name_of(node));
  }

  const std::string& name_of(const Node& column) const {
    return names_[std::find(sources_.begin(), sources_.end(), &column) - sources_.begin()];
  }

  bool add_column(const Target& target, size_t column) {
    Node& node = *sources_[column];
    if (node.has_item_in_other_case && node.in_other_case.is_there) takes_other_case(column, false);
    const bool is_exact =
        !node.in_other_case.is_there || !takes_other_case(column, node.exact.is_there);
    const Found& found = node.found(is_exact);
    note_seen(column, found.is_there);
    const Span<JsonValue> values = found.values;
    if (values.size() == 0) {
      if (found.is_list) add_empty_list(target);
      return found.is_list;
    }
    is_whole_cell_ = !found.is_list;
    for (const JsonValue& value : values) add_json(target, value);
    return true;
  }

  void add_json(const Target& target, const JsonValue& value) {
    switch (value.kind) {
      case JsonValue::kNull:
        return add_missing(target);
      case JsonValue::kTrue:
      case JsonValue::kFalse:
        return add_integer(target, value.kind == JsonValue::kTrue);
      case JsonValue::kString:
        return is_whole_cell_ ? add_string_cell(target, value.text)
                              : add_item(target, value.text, Form::kString);
      case JsonValue::kObject:
        refuse(target, "it meets an object: name a member, as in a.b, or read a.keys and a.values");
      case JsonValue::kReal:
        if (target.type == Target::kReal || target.time_exponent) break;
        return add_real(target, *read_double(value.text), 0x1p53);
      case JsonValue::kInteger:
        if (target.takes_text() && value.text == "-0") return add_integer(target, 0);
        break;
    }
    if (!target.takes_any_number || !try_add_usual(target, value.text, Form::kNumber)) {
      add_item(target, value.text, Form::kNumber);
    }
  }

  [[noreturn, gnu::cold]] void reject_other_value() {
    if (text_.peek() != '[') reject(nullptr, "cannot read this as JSON: it is not an object");
    const char next = *skip_blanks(text_.position() + 1);
    if (next != '{' && next != '\n') reject(nullptr, "the line is a JSON array, and not an object");
    reject_file(
        "the file is one JSON array, and not an object on each line (save it as JSON lines, "
        "or set pipe_command=\"jq -c '.[]'\")");
  }

  [[noreturn, gnu::cold]] void reject_text(const std::string& problem) {
    if (text_.peek() != '\n') reject(nullptr, "cannot read this as JSON: " + problem);
    reject(nullptr,
           "cannot read this as JSON: the line ends inside its object (if objects span "
           "several lines, set pipe_command=\"jq -c .\")");
  }

  std::map<std::string, Node> nodes_;
  Node& root_ = nodes_[""];
  std::vector<Node*> sources_;  // By column.
  JsonText text_;
  std::vector<std::pair<size_t, size_t>> counts_;  // A stack, for read_item.
};

}  // namespace fleetfeed
