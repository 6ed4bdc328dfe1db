// FileInstantDataset's records: for each slot a uint16 count, then that many uint64s or float32s.
#pragma once

#include "parser.h"

namespace fleetfeed {

class InstantParser {
 public:
  InstantParser(std::shared_ptr<RowWriter> writer, std::vector<Input> inputs)
      : writer_(std::move(writer)), inputs_(std::move(inputs)) {}

  // Parses the records that begin in the first `wanted` bytes. Returns their count and bytes.
  std::pair<uint64_t, size_t> parse(std::string_view data, size_t wanted) {
    const auto* const start = reinterpret_cast<const uint8_t*>(data.data());
    at_ = start, end_ = start + data.size();
    for (record_ = 0; at_ != end_ && size_t(at_ - start) < wanted; ++record_) {
      fields_.clear();
      for (const Input& input : inputs_) read_slot(input);
      writer_->write(fields_);
    }
    return {record_, at_ - start};
  }

 private:
  void read_slot(const Input& input) {
    const uint32_t count = load<uint16_t>(take(input, 1, sizeof(uint16_t)).at);
    const uint32_t values = count - input.sizes;
    if (count < input.sizes || (input.width && values != input.width) ||
        (input.unit && values % input.unit)) {
      const std::string sizes = " (which includes " + std::to_string(input.sizes) +
                                " for the sizes of dimensions declared as -1)";
      reject(input, wrong_count(input) + " " + std::to_string(count) + (input.sizes ? sizes : ""));
    }
    const Field sizes = take(input, input.sizes, sizeof(uint64_t));
    const Field field = take(input, values, kValueSize[input.kind]);
    if (!input.used) return;
    // Where the width is fixed, the only size is that of the batch that the writer had in mind.
    if (input.sizes > 1) fields_.push_back(sizes);
    fields_.push_back(field);
  }

  Field take(const Input& input, uint32_t count, uint32_t value_size) {
    const Field field{at_, count, value_size};
    if (field.size() > size_t(end_ - at_)) {
      reject(input, "the file ends inside this record: it is cut short, or has other slots");
    }
    at_ += field.size();
    return field;
  }

  [[noreturn]] void reject(const Input& input, std::string problem) const {
    throw BadLine{record_, int(&input - inputs_.data()), std::move(problem), "", ""};
  }

  std::shared_ptr<RowWriter> writer_;
  const std::vector<Input> inputs_;
  Fields fields_;
  const uint8_t *at_ = nullptr, *end_ = nullptr;
  uint64_t record_ = 0;
};

}  // namespace fleetfeed
