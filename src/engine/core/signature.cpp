#include "engine/core/signature.hpp"

#include <fmt/core.h>

#include "base/log.hpp"

namespace tutti::core {

std::string amount_text(std::uint64_t count, Type type, Type content) {
  if (content == type || count % size_of(content) != 0) return fmt::format("{} x {}", count, name_of(type));
  return fmt::format("{} x {}", count / size_of(content), name_of(content));
}

void compare_contents(Operation operation, Rank self, Type own, Rank peer, Type theirs) {
  if (own == theirs || size_of(own) <= 1 || size_of(theirs) <= 1) return;
  warn_once(
      "content types",
      fmt::format("{}: rank {} gives {} where rank {} gives {}. The bytes are moved as they are, and no "
                  "value is converted",
                  name_of(operation), self, name_of(own), peer, name_of(theirs)));
}

std::string Signature::text() const {
  if (!is_collective(operation()) || type() > Type::opaque || op() > Operator::user) return "an unknown call";
  std::string text(name_of(operation()));
  if (operation() == Operation::barrier) return text;
  text += has_private_counts(operation()) && count() == 0 ? fmt::format(" of {}", name_of(content()))
                                                          : " " + amount_text(count(), type(), content());
  if (reduces(operation())) text += fmt::format(" {}", name_of(op()));
  if (has_root(operation())) text += fmt::format(" root {}", call >> 13);
  return text;
}

}  // namespace tutti::core
