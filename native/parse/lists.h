// Splits a cell into its items: at a separator, or as Python, numpy, JSON and Spark print lists.
#pragma once

#include <deque>
#include <string>

#include "core/instance.h"
#include "parse/escapes.h"
#include "parse/text.h"

namespace fleetfeed {

class ListSplitter {
 public:
  enum Place { kInCell, kInBrackets, kInQuotes };  // In brackets, `None` is not a name.
  struct Item {
    std::string_view text;
    Place place;
  };

  explicit ListSplitter(bool decimal_comma) : decimal_comma_(decimal_comma) {}

  Span<Item> items() const { return items_; }

  // Whether the cell is in brackets and holds only numbers, quoted strings and words like `None`.
  bool split_printed(std::string_view cell, std::string_view separator) {
    if (!is_in_brackets(cell)) return false;
    const bool has_own = !separator.empty() && separator != " ";
    return (has_own && split_inside(cell, separator)) ||
           split_inside(cell, decimal_comma_ ? ", " : ",") || split_inside(cell, " ");
  }

  // Any cell, at the separator. Without one, brackets stand for one that is a comma or a blank.
  // Items that are to stay `as_they_stand` keep their blanks and brackets.
  void split(std::string_view cell, std::string_view separator, bool as_they_stand) {
    if (!as_they_stand && is_in_brackets(cell) && cell.find('[', 1) == cell.npos) {
      const bool has_commas = !decimal_comma_ && cell.find(',') != cell.npos;
      split_inside(cell, !separator.empty() ? separator : has_commas ? "," : " ");
      return;
    }
    items_.clear();
    for (size_t size = 0; size != cell.npos;) {
      size = separator.empty() ? cell.npos : cell.find(separator);
      const std::string_view text =
          as_they_stand ? cell.substr(0, size) : trimmed(cell.substr(0, size));
      if (!text.empty() || separator != " ") items_.push_back({text, kInCell});
      if (size != cell.npos) cell.remove_prefix(size + separator.size());
    }
  }

  static bool is_in_brackets(std::string_view cell) {
    return cell.size() > 1 && cell.front() == '[' && cell.back() == ']';
  }

 private:
  // Returns whether all items are literals. Inner brackets, as a matrix has them, are dropped.
  bool split_inside(std::string_view cell, std::string_view separator) {
    items_.clear();
    unescaped_.clear();
    bool are_literals = true;
    std::string_view rest = trimmed(cell.substr(1, cell.size() - 2));
    for (bool has_more = !rest.empty(); has_more;) {
      rest.remove_prefix(std::min(rest.find_first_not_of("[ \t\r\n"), rest.size()));
      // numpy 2 prints its scalars like np.int64(7).
      const bool is_wrapped = starts_with(rest, "np.") && rest.substr(0, 12).find('(') != rest.npos;
      if (is_wrapped) rest.remove_prefix(rest.find('(') + 1);
      const size_t quoted = quoted_size(rest);
      const size_t size =
          separator == " " ? rest.find_first_of(" \t\r\n", quoted) : rest.find(separator, quoted);
      std::string_view text = rest.substr(0, size);
      text = text.substr(0, text.find_last_not_of(is_wrapped ? ")] \t\r\n" : "] \t\r\n") + 1);
      if (quoted && quoted == text.size()) {
        text = text.substr(1, quoted - 2);
        if (text.find('\\') != text.npos) text = unescaped_.emplace_back(unescaped(text));
        items_.push_back({text, kInQuotes});
      } else {
        const bool is_ellipsis = text == "..." && items_.size() != 0 && size != rest.npos;
        are_literals = are_literals && (is_ellipsis || is_literal(text));
        if (!text.empty() || separator != " ") items_.push_back({text, kInBrackets});
      }
      has_more = size != rest.npos;
      if (has_more) rest.remove_prefix(size + separator.size());
    }
    return are_literals;
  }

  // Of the quoted string that the text begins with, or else 0.
  static size_t quoted_size(std::string_view text) {
    if (text.empty() || (text[0] != '"' && text[0] != '\'')) return 0;
    for (size_t at = 1; at < text.size(); at += 1 + (text[at] == '\\')) {
      if (text[at] == text[0]) return at + 1;
    }
    return 0;
  }

  bool is_literal(std::string_view text) const {
    const auto skip = [&](std::string_view characters, size_t most) {
      const size_t count = std::min({text.find_first_not_of(characters), text.size(), most});
      text.remove_prefix(count);
      return count;
    };
    if (text.empty()) return true;
    skip("+-", 1);
    if (take_digits(text).empty()) {
      return is_any_case_of(text, {"none", "null", "nan", "<na>", "inf", "true", "false"});
    }
    if (!text.empty() && skip(decimal_comma_ ? ".," : ".", 1)) take_digits(text);
    if (!text.empty() && skip("eE", 1)) {
      skip("+-", 1);
      if (take_digits(text).empty()) return false;
    }
    return text.empty();
  }

  const bool decimal_comma_;
  AppendBuffer<Item> items_;
  std::deque<std::string> unescaped_;
};

}  // namespace fleetfeed
