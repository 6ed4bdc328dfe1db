// Parses libsvm's lines, "label [qid:n] index:value ...", and libffm's, "label field:index:value".
#pragma once

#include <array>

#include "parse/cells.h"

namespace fleetfeed {

class LibsvmParser : public CellParser {
 public:
  enum Part { kLabel, kQid, kIndices, kValues, kFields, kPartCount };

  // By column, its Part, or -1 if no line has it.
  std::vector<int> sources;

  LibsvmParser(std::shared_ptr<RowWriter> writer, std::vector<Target> targets, CellRules rules,
               bool has_fields)
      : CellParser(std::move(writer), std::move(targets), std::move(rules)),
        has_fields_(has_fields) {}

  Parsed parse(std::string_view text) {
    if (sources.size() != column_count_) throw std::invalid_argument("sources are missing");
    return for_each_line(text, [this](const char* at) { return read_line(at); });
  }

 private:
  const char* read_line(const char* at) {
    reject_lone_returns();
    at = skip_blanks(at);
    if (*at == '\n' || *at == '#') return line_end();
    for (auto& texts : parts_) texts.clear();
    if (const char* const end = part_end(at); *end != ':') {
      read_labels(between(at, end));
      at = skip_blanks(end);
    }
    while (*at != '\n' && *at != '#') at = skip_blanks(read_feature(at));
    write_instance(
        [&](const Target& target, size_t column) { return add(target, sources[column]); });
    return *at == '\n' ? at : line_end();
  }

  // A row of a problem with several labels has commas between them.
  void read_labels(std::string_view text) {
    for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
      end = text.find(',', start);
      parts_[kLabel].push_back(text.substr(start, end - start));
    }
  }

  const char* read_feature(const char* const start) {
    std::string_view texts[3];
    const char* at = start;
    size_t count = 0;
    for (bool has_more = true; has_more; ++count) {
      const char* const end = part_end(at);
      if (end == at || count == 3) reject_feature(start);
      texts[count] = between(at, end);
      has_more = *end == ':';
      at = end + has_more;
    }
    if (count == 2 && *start == 'q' && texts[0] == "qid") {
      parts_[kQid].push_back(texts[1]);
      return at;
    }
    if (count != 2u + has_fields_) reject_feature(start);
    if (has_fields_) parts_[kFields].push_back(texts[0]);
    parts_[kIndices].push_back(texts[count - 2]);
    parts_[kValues].push_back(texts[count - 1]);
    return at;
  }

  bool add(const Target& target, int part) {
    if (part < 0 || part >= kPartCount) return false;
    const Span<std::string_view> texts = parts_[part];
    for (const std::string_view text : texts) {
      if (part < kIndices) {
        add_item(target, text, Form::kBare);
      } else if (!target.is_plain || !try_add_usual(target, text, Form::kBare)) {
        add_value(target, text,
                  Form::kBare);  // None may be missing, or the lists would not line up.
      }
    }
    return texts.size() != 0 || part >= kIndices;
  }

  static const char* part_end(const char* at) {
    at += count_digits(at);
    while (*at != ':' && *at != '#' && !ends_token(*at)) ++at;
    return at;
  }

  [[noreturn, gnu::cold]] void reject_feature(const char* start) const {
    reject(nullptr,
           has_fields_ ? "expected field:index:value, found" : "expected index:value, found",
           between(start, token_end(start)));
  }

  const bool has_fields_;
  std::array<AppendBuffer<std::string_view>, kPartCount> parts_;
};

}  // namespace fleetfeed
