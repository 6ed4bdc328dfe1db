// FileInstantDataset's records: for each slot a uint16 count, then that many uint64s or float32s.
#pragma once

#include "parse/parser.h"

namespace fleetfeed {

// A bad record cannot be skipped, since nothing marks where the next begins.
class InstantParser : public Parser {
 public:
  using Parser::Parser;

  // Parses the records that begin in the first `wanted` bytes.
  Parsed parse(std::string_view data, size_t wanted) {
    rest_ = data;
    for (line_ = 0; !rest_.empty() && data.size() - rest_.size() < wanted; ++line_) {
      fields_.clear();
      for (const Input& input : inputs_) read_slot(input);
      writer_->write(fields_);
    }
    return {line_, data.size() - rest_.size()};
  }

 private:
  void read_slot(const Input& input) {
    const uint32_t count = load<uint16_t>(take(input, 1, sizeof(uint16_t)).at);
    if (count < input.sizes || !input.allows(count - input.sizes)) {
      const std::string sizes = " (which includes " + std::to_string(input.sizes) +
                                " for the sizes of dimensions declared as -1)";
      reject(&input, wrong_count(input) + " " + std::to_string(count) + (input.sizes ? sizes : ""));
    }
    const Field sizes = take(input, input.sizes, sizeof(uint64_t));
    const Field field = take(input, count - input.sizes, kValueSize[input.kind]);
    if (!input.used) return;
    // A slot of fixed width has only one size, the writer's batch size, which is not kept.
    if (input.sizes > 1) fields_.push_back(sizes);
    fields_.push_back(field);
  }

  Field take(const Input& input, uint32_t count, uint32_t value_size) {
    const Field field{reinterpret_cast<const uint8_t*>(rest_.data()), count, value_size};
    if (field.size() > rest_.size()) {
      reject(&input, "the file ends inside this record: it is cut short, or has other slots");
    }
    rest_.remove_prefix(field.size());
    return field;
  }

  Fields fields_;
  std::string_view rest_;
};

}  // namespace fleetfeed
