// A slot of strings is a text column in which each string ends in a byte that UTF-8 never has.
#pragma once

#include <algorithm>
#include <string_view>

#include "core/xxh64.h"

namespace fleetfeed {

constexpr char kStringEnd = '\xff';

inline size_t strings_in(std::string_view text) {
  return std::count(text.begin(), text.end(), kStringEnd);
}

// Calls visit(id) for each string, with the id that a hashed slot would give it.
template <class Visit>
void for_each_string_id(std::string_view text, Visit visit) {
  for (size_t size; (size = text.find(kStringEnd)) != text.npos; text.remove_prefix(size + 1)) {
    visit(xxh64(text.data(), size, 0));
  }
}

}  // namespace fleetfeed
