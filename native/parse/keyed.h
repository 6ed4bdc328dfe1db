// The base of the parsers of records that name their values, and may leave any out.
#pragma once

#include "parse/cells.h"
#include "parse/keys.h"

namespace fleetfeed {

class KeyedParser : public CellParser {
 public:
  std::vector<uint8_t> seen;  // By column, whether any record had it.

  KeyedParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules,
              std::vector<std::string> names)
      : CellParser(std::move(writer), std::move(targets), std::move(rules)),
        seen(column_count_),
        names_(std::move(names)),
        other_cases_(column_count_) {
    if (names_.size() != column_count_) throw std::invalid_argument("names are missing");
  }

 protected:
  // For a record with the column's name in another case. Returns whether to read that key.
  bool takes_other_case(size_t column, bool has_exact_name) {
    OtherCase& other = other_cases_[column];
    (has_exact_name ? other.stood_beside : other.stood_in) = true;
    if (other.stood_beside && other.stood_in) {
      reject_file(
          "a name in another case stands beside this one in some records, and alone in "
          "others (if they are two columns, give each a slot):",
          names_[column]);
    }
    return !has_exact_name;
  }

  void note_seen(size_t column, bool is_there) {
    seen[column] |= is_there || has_absent_cell(column);
  }

  const std::vector<std::string> names_;  // By column.

 private:
  struct OtherCase {
    bool stood_beside = false, stood_in = false;
  };

  std::vector<OtherCase> other_cases_;
};

}  // namespace fleetfeed
