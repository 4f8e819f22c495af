// A string whose layout does not depend on which std::string a program uses.
#pragma once

#include <cstddef>
#include <cstring>
#include <ostream>
#include <string>
#include <vector>

#include "oneapi/ccl/config.h"

namespace ccl {

using std::size_t;

class string {
 public:
  string() = default;
  string(const char* text) : bytes_(text, text + std::strlen(text) + 1) {}
  string(const std::string& text) : string(text.c_str()) {}

  const char* c_str() const { return bytes_.empty() ? "" : bytes_.data(); }
  size_t length() const { return std::strlen(c_str()); }
  operator std::string() const { return c_str(); }

  friend string operator+(const string& left, const string& right) {
    return std::string(left) + right.c_str();
  }
  friend std::string operator+(const std::string& left, const string& right) { return left + right.c_str(); }
  friend std::string operator+(const char* left, const string& right) { return std::string(left) + right; }
  friend bool operator==(const string& left, const string& right) { return left.compare(right) == 0; }
  friend bool operator!=(const string& left, const string& right) { return left.compare(right) != 0; }
  friend bool operator<(const string& left, const string& right) { return left.compare(right) < 0; }
  friend bool operator>(const string& left, const string& right) { return right < left; }
  friend bool operator<=(const string& left, const string& right) { return !(right < left); }
  friend bool operator>=(const string& left, const string& right) { return !(left < right); }
  friend std::ostream& operator<<(std::ostream& out, const string& text) { return out << text.c_str(); }

 private:
  int compare(const string& other) const { return std::strcmp(c_str(), other.c_str()); }

  std::vector<char> bytes_;
};

}  // namespace ccl
