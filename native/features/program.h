// Computes a batch's features from its columns. The compiler in dataset/features has checked the
// types and the shapes, and made every conversion a node of its own.
#pragma once

#include <string>

#include "batch/transpose.h"
#include "features/values.h"

namespace fleetfeed {

// One column of a batch, in memory that someone else owns.
struct ColumnView {
  std::variant<const int64_t*, const float*, const uint8_t*, const double*> values;
  const int64_t* offsets;  // From 0. Null if the column is dense.
};

struct BatchView {
  std::vector<ColumnView> columns;
  size_t real_rows, rows;
  Integers group_offsets;  // Empty unless the rows are grouped.
};

BatchView view_of(const Schema& schema, const Columns& columns);

// Nodes may be added only before the output is set. Then any number of threads may run it.
class Program {
 public:
  using Operands = std::vector<const Values*>;
  using Operation = Values (*)(const Operands&);

  explicit Program(std::shared_ptr<const Schema> input) : input_(std::move(input)) {}

  const Schema& input() const { return *input_; }

  // Each adds a node and returns its number, by which later nodes name their operands.
  size_t read(size_t column);
  size_t read_group_offsets();
  size_t constant(Values values);
  size_t call(const std::string& operation, std::vector<size_t> operands);

  // Each column of the output is a node's result if the flag is set, or else a column of the input.
  void set_output(std::shared_ptr<const Schema> schema,
                  std::vector<std::pair<bool, size_t>> sources);

  // Padding rows are not computed: their dense columns are zero, and their ragged ones empty.
  Columns run(const BatchView& batch) const;

 private:
  struct Read {
    size_t column;
  };
  struct ReadGroupOffsets {};
  struct Call {
    Operation operation;
    std::vector<size_t> operands;
  };
  using Node = std::variant<Read, ReadGroupOffsets, Values, Call>;

  size_t add(Node node);
  Values result_of(const Node& node, const BatchView& batch, const std::vector<Values>& done) const;

  const std::shared_ptr<const Schema> input_;
  std::vector<Node> nodes_;
  // By node, the last call that reads it. The output comes after all calls.
  std::vector<size_t> last_uses_;
  std::shared_ptr<const Schema> output_;
  std::vector<std::pair<bool, size_t>> sources_;
};

}  // namespace fleetfeed
