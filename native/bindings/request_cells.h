// Finds a request's values in Python's lists and numpy's arrays. Nothing here runs Python code, so
// no other thread can change a list or use a parser meanwhile.
#pragma once

#include "bindings/common.h"
#include "parse/request.h"

namespace fleetfeed {

// Python must first turn the column into what this file knows.
struct NotPlain {};

// A value that none of Python's plain types can stand for, such as a time.
struct TypedValue {
  Value value;
  std::string text;
};

class RequestColumn {
 public:
  // With `is_shared`, the object is one cell. `ragged` is the class Ragged.
  RequestColumn(py::handle given, bool is_shared, py::handle ragged)
      : object_(py::reinterpret_borrow<py::object>(given)), is_shared_(is_shared) {
    if (is_shared) return;
    if (is_list(given.ptr())) {
      rows_ = PySequence_Fast_GET_SIZE(given.ptr());
    } else if (py::type::handle_of(given).is(ragged)) {
      use_numbers(given.attr("values"));
      use_offsets(given.attr("offsets"));
    } else {
      use_numbers(object_);
    }
  }

  size_t rows() const { return rows_; }
  bool is_shared() const { return is_shared_; }

  // All rows' values, if they are just what the slot holds.
  std::optional<std::string_view> as_it_is(const RequestParser& parser) const {
    const size_t width = parser.target().width;
    const auto usual = parser.usual();
    const bool has_type = usual == RequestParser::kIds
                              ? type_ == Value::kSigned
                              : usual == RequestParser::kFloats && type_ == Value::kFloat32;
    if (!has_type || parser.refuses_nan() || offsets_ || !width || width != width_) return {};
    return std::string_view(numbers_, rows_ * width * kValueSize[parser.target().kind]);
  }

  // Gives the parser the rows from `row` on, as long as they are usual. Returns the next row.
  template <RequestParser::Usual kUsual>
  [[gnu::flatten]] size_t add_usual_rows(RequestParser& parser, size_t row) const {
    for (; numbers_ && row < rows_; ++row) {
      const size_t start = start_of(row);
      const auto value_at = [&](size_t i) { return number_at(start + i); };
      if (!parser.try_add_row<kUsual>(start_of(row + 1) - start, value_at)) return row;
    }
    if (numbers_ || is_shared_) return row;
    PyObject** const cells = PySequence_Fast_ITEMS(object_.ptr());
    if (parser.target().width == 1) {
      row += parser.add_usual_singles<kUsual>(
          rows_ - row, [rest = cells + row](size_t i) { return usual_value_of<kUsual>(rest[i]); });
    }
    for (; row < rows_; ++row) {
      PyObject** const items =
          PyList_CheckExact(cells[row]) ? PySequence_Fast_ITEMS(cells[row]) : cells + row;
      const auto value_at = [&](size_t i) { return usual_value_of<kUsual>(items[i]); };
      if (items == cells + row
              ? !parser.try_add_row<kUsual>(1, value_at)
              : !parser.try_add_row<kUsual>(PyList_GET_SIZE(cells[row]), value_at)) {
        break;
      }
    }
    return row;
  }

  // Returns whether the cell is a list. Nested lists are flattened.
  bool find(size_t row, AppendBuffer<Value>& values) const {
    values.clear();
    if (!numbers_) {
      PyObject* const cell =
          is_shared_ ? object_.ptr() : PySequence_Fast_GET_ITEM(object_.ptr(), row);
      if (!is_list(cell)) return values.push_back(value_of(cell)), false;
      return find_items(cell, values, 0), true;
    }
    for (size_t at = start_of(row); at != start_of(row + 1); ++at) values.push_back(number_at(at));
    return has_lists_;
  }

 private:
  static constexpr unsigned kMaxDepth = 32;

  static bool is_list(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

  static void find_items(PyObject* list, AppendBuffer<Value>& values, unsigned depth) {
    if (depth > kMaxDepth) throw NotPlain{};
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(list); ++i) {
      PyObject* const item = PySequence_Fast_GET_ITEM(list, i);
      is_list(item) ? find_items(item, values, depth + 1) : values.push_back(value_of(item));
    }
  }

  // Any other object passes for a missing value, which is never usual.
  template <RequestParser::Usual kUsual>
  [[gnu::always_inline]] static Value usual_value_of(PyObject* object) {
    if constexpr (kUsual == RequestParser::kWords) {
      if (!PyUnicode_CheckExact(object) || !PyUnicode_IS_COMPACT_ASCII(object))
        return {Value::kMissing};
      return {
          Value::kString,
          0,
          0,
          {static_cast<const char*>(PyUnicode_DATA(object)), size_t(PyUnicode_GET_LENGTH(object))}};
    }
    if (kUsual == RequestParser::kFloats && PyFloat_CheckExact(object)) {
      return {Value::kFloat64, 0, PyFloat_AS_DOUBLE(object)};
    }
    if (!PyLong_CheckExact(object)) return {Value::kMissing};
#if PY_VERSION_HEX < 0x030C0000
    // The call below would take a third of a request's time. Later Pythons hide the digits.
    if (const size_t size = Py_SIZE(object); size - 1 < 2) {
      const digit* const digits = reinterpret_cast<PyLongObject*>(object)->ob_digit;
      return {Value::kSigned, digits[0] | int64_t(digits[size - 1] * (size - 1)) << PyLong_SHIFT};
    }
#endif
    int overflow;
    const int64_t integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    return {overflow ? Value::kMissing : Value::kSigned, integer};
  }

  static Value value_of(PyObject* object) {
    if (PyLong_Check(object)) {
      int overflow;
      const int64_t integer = PyLong_AsLongLongAndOverflow(object, &overflow);
      if (!overflow) return {PyBool_Check(object) ? Value::kBool : Value::kSigned, integer};
      const uint64_t large = PyLong_AsUnsignedLongLong(object);
      if (!PyErr_Occurred()) return {Value::kUnsigned, int64_t(large)};
    } else if (PyUnicode_Check(object)) {
      Py_ssize_t size;
      const char* const text = PyUnicode_AsUTF8AndSize(object, &size);
      if (text) return {Value::kString, 0, 0, {text, size_t(size)}};
    } else if (object == Py_None) {
      return {Value::kMissing};
    } else if (PyFloat_Check(object)) {
      return {Value::kFloat64, 0, PyFloat_AS_DOUBLE(object)};
    }
    return rarer_value_of(object);
  }

  static Value rarer_value_of(py::handle object) {
    PyErr_Clear();
    if (PyBytes_Check(object.ptr())) {
      return {Value::kBinary, 0, 0, py::reinterpret_borrow<py::bytes>(object)};
    }
    if (!py::type::handle_of(object).is(py::type::handle_of<TypedValue>())) throw NotPlain{};
    const auto& [value, text] = object.cast<const TypedValue&>();
    return {value.type, value.integer, value.real, text};
  }

  // A subclass, such as a masked array, may mean more than its numbers.
  template <class T>
  static bool is_array_of(py::handle object) {
    const bool is_array = Py_TYPE(object.ptr()) == py::detail::npy_api::get().PyArray_Type_;
    return is_array && py::isinstance<Array<T>>(object);
  }

  void use_numbers(py::object given) {
    type_ = is_array_of<int64_t>(given)    ? Value::kSigned
            : is_array_of<float>(given)    ? Value::kFloat32
            : is_array_of<double>(given)   ? Value::kFloat64
            : is_array_of<uint64_t>(given) ? Value::kUnsigned
                                           : throw NotPlain{};
    const auto array = py::reinterpret_borrow<py::array>(object_ = std::move(given));
    if (array.ndim() == 0 || !array.data()) throw NotPlain{};
    numbers_ = static_cast<const char*>(array.data());
    rows_ = array.shape(0);
    has_lists_ = array.ndim() > 1;
    for (int axis = 1; axis < array.ndim(); ++axis) width_ *= array.shape(axis);
  }

  void use_offsets(py::object given) {
    if (has_lists_ || !is_array_of<int64_t>(given)) throw NotPlain{};
    const auto array = py::reinterpret_borrow<Array<int64_t>>(offsets_owner_ = std::move(given));
    const int64_t *first = array.data(), *last = first + array.size();
    if (array.ndim() != 1 || first == last || *first < 0 || size_t(last[-1]) > rows_ ||
        !std::is_sorted(first, last)) {
      throw NotPlain{};
    }
    offsets_ = first;
    rows_ = array.size() - 1;
    has_lists_ = true;
  }

  size_t start_of(size_t row) const { return offsets_ ? offsets_[row] : row * width_; }

  Value number_at(size_t at) const {
    if (type_ == Value::kFloat32) return {type_, 0, load<float>(numbers_ + 4 * at)};
    if (type_ == Value::kFloat64) return {type_, 0, load<double>(numbers_ + 8 * at)};
    return {type_, load<int64_t>(numbers_ + 8 * at)};
  }

  py::object object_, offsets_owner_;
  bool is_shared_, has_lists_ = false;
  size_t rows_ = 1, width_ = 1;
  Value::Type type_ = Value::kMissing;
  const char* numbers_ = nullptr;  // Null for Python's objects.
  const int64_t* offsets_ = nullptr;
};

}  // namespace fleetfeed
