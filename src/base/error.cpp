#include "base/error.hpp"

#include <cerrno>
#include <new>
#include <system_error>

namespace tutti::core {

std::string system_message(int number) {
  std::string text = std::generic_category().message(number);
  if (number == EMFILE) text += " (raise the limit with `ulimit -n`)";
  return text;
}

void fail_system(std::string_view action) {
  const int number = errno;
  fail(Status::system, "cannot {}: {}", action, system_message(number));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Status::system, "out of memory"};
  } catch (const std::system_error& error) {
    return {Status::system, error.what()};
  } catch (const std::exception& error) {
    return {Status::internal, error.what()};
  } catch (...) {
    return {Status::internal, "a callback threw an exception"};
  }
}

}  // namespace tutti::core
