// Turns a request's columns into the values of one slot.
#pragma once

#include "bindings/request_cells.h"

namespace fleetfeed {

// Some column has another number of rows than the first.
struct WrongLength {
  size_t column, rows;
};

// One way in which datasets read the slot.
struct Way {
  RequestParser parser;
  // For each column of the slot, its index in the request, or -1 if it is absent. One index may
  // also stand for all of them.
  std::vector<int> columns;
};

// The values of all rows or, if every cell is shared, of one.
struct SlotValues {
  std::string bytes;
  std::vector<uint32_t> lengths;  // Unless the slot's column is dense.
  bool is_shared;
};

class RequestSlot {
 public:
  std::vector<Way> ways;

  explicit RequestSlot(std::vector<Way> ways) : ways(std::move(ways)) {
    for (const Way& way : this->ways) {
      const size_t count = way.columns.size();
      if (count != 1 && count != way.parser.target().column_count) {
        throw std::invalid_argument("a column is missing");
      }
    }
  }

  // column_at(index) gives a RequestColumn. Throws BadLine, NotPlain and WrongLength.
  template <class ColumnAt>
  SlotValues read(size_t rows, ColumnAt column_at) {
    bool is_shared = true;
    std::vector<RequestColumn> columns;
    for (const Way& way : ways) {
      for (const int index : way.columns) {
        const auto& column = columns.emplace_back(column_at(index));
        if (!column.is_shared() && column.rows() != rows) {
          throw WrongLength{size_t(index), column.rows()};
        }
        is_shared &= column.is_shared();
      }
    }
    if (is_shared) rows = 1;
    SlotValues values = ways.size() == 1 ? read_one_way(columns.data(), rows)
                                         : read_every_way(columns.data(), rows);
    values.is_shared = is_shared;
    return values;
  }

 private:
  static constexpr size_t kMostKeptBytes = 1 << 16;  // By a parser, for the next request.

  SlotValues read_one_way(const RequestColumn* columns, size_t rows) {
    RequestParser& parser = ways[0].parser;
    if (const auto bytes = columns->as_it_is(parser)) return {std::string(*bytes), {}, false};
    parser.clear();
    for (size_t row = 0; (row = add_usual_rows(parser, *columns, row)) < rows; ++row) {
      add_row(ways[0], columns, row);
    }
    const Span<uint32_t> lengths = parser.values().lengths;
    SlotValues values{std::string(parser.values().bytes(parser.target().kind)),
                      {lengths.begin(), lengths.end()},
                      false};
    if (values.bytes.size() + rows > kMostKeptBytes) parser.free_memory();
    return values;
  }

  static size_t add_usual_rows(RequestParser& parser, const RequestColumn& column, size_t row) {
    switch (parser.usual()) {
      case RequestParser::kIds:
        return column.add_usual_rows<RequestParser::kIds>(parser, row);
      case RequestParser::kFloats:
        return column.add_usual_rows<RequestParser::kFloats>(parser, row);
      case RequestParser::kWords:
        return column.add_usual_rows<RequestParser::kWords>(parser, row);
      default:
        return row;
    }
  }

  // A way that refuses a cell was not trained on it. All the others must agree.
  SlotValues read_every_way(const RequestColumn* const all_columns, size_t rows) {
    SlotValues all{};
    for (size_t row = 0; row < rows; ++row) {
      std::optional<std::string_view> agreed;
      std::optional<BadLine> refusal;
      const RequestColumn* columns = all_columns;
      for (Way& way : ways) {
        way.parser.clear();
        try {
          add_row(way, std::exchange(columns, columns + way.columns.size()), row);
        } catch (BadLine& bad) {
          if (!refusal) refusal = std::move(bad);
          continue;
        }
        const std::string_view bytes = way.parser.values().bytes(way.parser.target().kind);
        if (agreed && *agreed != bytes)
          throw BadLine{row, -1, "", "", ""};  // Python has the words.
        if (std::exchange(agreed, bytes)) continue;
        const Span<uint32_t> lengths = way.parser.values().lengths;
        all.lengths.insert(all.lengths.end(), lengths.begin(), lengths.end());
      }
      if (!agreed) throw *refusal;
      all.bytes += *agreed;
    }
    return all;
  }

  void add_row(Way& way, const RequestColumn* columns, size_t row) {
    RequestParser& parser = way.parser;
    const size_t count = parser.target().column_count;
    if (way.columns.size() != count) return add_joined_row(parser, *columns, row);
    parser.add_row(row, [&](size_t column) {
      const bool is_list = columns[column].find(row, cell_);
      const Span<Value> values = cell_;
      is_list ? parser.add_list(values) : parser.add(*values.first);
    });
  }

  // The cell has a value for each of the slot's columns, or else just the slot's values.
  void add_joined_row(RequestParser& parser, const RequestColumn& joined, size_t row) {
    const bool is_list = joined.find(row, cell_);
    const Span<Value> values = cell_;
    const bool is_missing = !is_list && values.first->type <= Value::kGap;
    parser.add_row(row, [&](size_t column) {
      if (is_missing) return parser.add(*values.first);
      if (values.size() == parser.target().column_count) return parser.add(values.first[column]);
      if (column == 0) is_list ? parser.add_list(values) : parser.add(*values.first);
    });
  }

  AppendBuffer<Value> cell_;
};

}  // namespace fleetfeed
