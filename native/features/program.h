// Computes a batch's features from its columns. The compiler in dataset/features has checked the
// types and the shapes, and made every conversion a node of its own.
#pragma once

#include <optional>
#include <string>

#include "batch/assembler.h"
#include "features/history.h"

namespace fleetfeed {

struct BatchView {
  std::vector<ColumnView> columns;
  size_t real_rows, rows;
  Integers group_offsets;  // Empty unless the rows are grouped.
  Integers keys = {};      // By row, for drawing negatives.
  // A request may have this in place of groups: the rows that came before all of its own.
  const BatchView* past = nullptr;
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
  size_t constant(Values values);
  size_t call(const std::string& operation, std::vector<size_t> operands);
  // Each row's Moment. Without a column that orders a group, each is later than the one before.
  size_t moments(std::optional<size_t> order_column);
  size_t history(size_t operand, size_t moments, size_t most);
  size_t later_rows();
  size_t keys();

  // Each column of the output is a node's result if the flag is set, or else a column of the input.
  void set_output(std::shared_ptr<const Schema> schema,
                  std::vector<std::pair<bool, size_t>> sources);

  // Padding rows are not computed: their dense columns are zero, and their ragged ones empty.
  // The rows are worked on in small parts, so little but the output needs room.
  Columns run(const BatchView& batch, Room& room) const;

 private:
  struct Call {
    Operation operation;
    std::vector<size_t> operands;
  };
  struct History {
    size_t operand, moments, most, past;
  };
  using Source = std::function<Values(const BatchView&, RowSpan)>;  // It has no operands.
  using Node = std::variant<Source, Values, Call, History>;
  using Pasts = std::vector<Past>;

  struct Part {
    RowSpan rows;
    std::vector<Values> results;  // Of the computed columns.
  };

  template <class Kind>
  size_t add(Kind node);
  template <class Use>
  Pasts for_each_part(const BatchView& batch, const std::vector<bool>* wanted, Pasts pasts,
                      Room& room, Use use) const;
  Pasts pasts_before(const BatchView& batch, Room& room) const;
  // Only the nodes that are `wanted`, unless that is null.
  Part computed(const BatchView& batch, const std::vector<bool>* wanted, RowSpan rows,
                Pasts& pasts) const;
  void note_needs();

  const std::shared_ptr<const Schema> input_;
  std::vector<Node> nodes_;
  // By node, the last call that reads it. The output comes after all calls.
  std::vector<size_t> last_uses_;
  std::shared_ptr<const Schema> output_;
  // Columns of the output, each with its node or its column of the input.
  std::vector<std::pair<size_t, size_t>> computed_, copied_;
  bool computes_lengths_ = false;
  size_t histories_ = 0;
  // By node, whether it is computed for a request's past, and for the rows that have a past. Each
  // may lack the columns of the other.
  std::vector<bool> for_past_, for_request_;
};

}  // namespace fleetfeed
