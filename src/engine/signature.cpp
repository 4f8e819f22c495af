#include "engine/signature.hpp"

#include <fmt/core.h>

namespace tutti::core {

std::string Signature::text() const {
  const std::size_t type = call >> 5 & 15;
  const std::size_t op = call >> 9 & 15;
  if (!is_collective(operation()) || type >= type_names.size() || op >= operator_names.size())
    return "an unknown call";
  std::string text(name_of(operation()));
  if (operation() == Operation::barrier) return text;
  text += has_private_counts(operation()) && count() == 0 ? " of" : fmt::format(" {} x", count());
  text += fmt::format(" {}", type_names.at(type));
  if (reduces(operation())) text += fmt::format(" {}", operator_names.at(op));
  if (has_root(operation())) text += fmt::format(" root {}", call >> 13);
  return text;
}

std::string disagreement(Rank a, const Signature& of_a, Rank b, const Signature& of_b) {
  if (a > b) return disagreement(b, of_b, a, of_a);
  const std::string first = of_a.text();
  const std::string second = of_b.text();
  return fmt::format(
      "rank {} {}; rank {} {}{}", a, first, b, second,
      first == second ? "; they differ in what is not shown: the algorithm or another setting, the grouping, "
                        "the element size, or the lists of counts or buffers"
                      : "");
}

}  // namespace tutti::core
