// MultiSlot text for slots that are more than plain numbers. multislot.h reads those much faster.
#pragma once

#include "parse/cells.h"

namespace fleetfeed {

class MultiSlotCellParser : public CellParser {
 public:
  // Each target has one column, whether it is used or not.
  MultiSlotCellParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets,
                      CellRules rules, bool ignores_extra_tokens)
      : CellParser(std::move(writer), std::move(targets), std::move(rules)),
        ignores_extra_tokens_(ignores_extra_tokens) {}

  Parsed parse(std::string_view text) {
    return for_each_line(text, [this](const char* at) { return read_line(at); });
  }

 private:
  const char* read_line(const char* at) {
    at = skip_blanks(at);
    if (*at == '\n') return at;
    reject_lone_returns();
    write_instance([&](const Target& target, size_t) {
      const bool has_values = read_slot(target, at);
      if (&target == &targets_.back() && *at != '\n' && !ignores_extra_tokens_) {
        reject(nullptr, kExtraTokens, take_token(at));
      }
      return has_values || !target.used;
    });
    return line_end();
  }

  bool read_slot(const Target& target, const char*& at) {
    if (*at == '\n') refuse(target, kLineEndsEarly);
    const std::string_view stated = take_token(at);
    uint64_t count;
    if (!read_short_id(stated, count)) refuse(target, kWrongCount, stated);
    if (target.type == Target::kLineField && count != 1) refuse(target, kNotOneWord, stated);
    for (uint64_t left = count; left; --left) {
      if (*at == '\n') refuse(target, kTooFewValues, stated);
      const std::string_view value = take_token(at);
      if (target.used && (!target.is_plain || !try_add_usual(target, value, Form::kBare))) {
        add_any_cell(target, value, Form::kBare, count == 1);
      }
    }
    return count != 0;
  }

  static std::string_view take_token(const char*& at) {
    const std::string_view token = between(at, token_end(at));
    at = skip_blanks(at + token.size());
    return token;
  }

  const bool ignores_extra_tokens_;
};

}  // namespace fleetfeed
