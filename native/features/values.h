// What an expression is for the rows of one batch.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <variant>

#include "batch/room.h"
#include "features/id_table.h"

namespace fleetfeed {

// An array that copies share.
template <class T>
class Items {
 public:
  using Item = T;

  Items() = default;

  // Not zeroed.
  explicit Items(size_t size) : size_(size) {
    Room::take(size * sizeof(T));
    data_.reset(new T[size], [size](T* items) {
      Room::give_back(size * sizeof(T));
      delete[] items;
    });
  }

  // Of memory that outlives them, and that nobody writes to through them.
  static Items borrowed(const T* data, size_t size) {
    Items items;
    items.data_ = {std::shared_ptr<void>(), const_cast<T*>(data)};
    items.size_ = size;
    return items;
  }

  size_t size() const { return size_; }
  T* begin() const { return data_.get(); }
  T* end() const { return begin() + size_; }
  T& operator[](size_t index) const { return begin()[index]; }

 private:
  std::shared_ptr<T[]> data_;
  size_t size_ = 0;
};

using Integers = Items<int64_t>;  // Also for truth values, which are 0 or 1.
using Reals = Items<double>;

// How values are divided among rows.
struct Shape {
  size_t rows = 0;
  size_t width = 0;  // 0 if they are ragged.
  Integers offsets;

  static Shape dense(size_t rows, size_t width) { return {rows, width, {}}; }

  template <class LengthOf>
  static Shape ragged(size_t rows, LengthOf length_of) {
    const Integers offsets(rows + 1);
    offsets[0] = 0;
    for (size_t row = 0; row < rows; ++row) offsets[row + 1] = offsets[row] + length_of(row);
    return {rows, 0, offsets};
  }

  size_t start(size_t row) const { return width ? row * width : offsets[row]; }
  size_t length(size_t row) const { return start(row + 1) - start(row); }
  size_t size() const { return start(rows); }
};

struct Values {
  Shape shape;
  std::variant<Integers, Reals> items;
  std::shared_ptr<const IdTable> table = nullptr;  // A constant may be this instead.

  const Integers& integers() const { return std::get<Integers>(items); }

  // Calls make(items), which returns values, with the items' own type.
  template <class Make>
  Values visit(Make make) const {
    return std::visit(make, items);
  }
};

// A row has no value for a feature. Users see this message.
struct FeatureError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace fleetfeed
