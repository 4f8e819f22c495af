#pragma once

#include <fstream>
#include <stdexcept>
#include <string>

/// Of a file of /proc, in which `field` stands before a number of KiB.
inline double mib_in(const std::string& path, const std::string& field) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (double kib = 0; word == field && file >> kib) return kib / 1024;
  }
  throw std::runtime_error(path + " does not give " + field);
}

/// It counts the program itself and every shared page that this rank has touched, its peers' too.
inline double peak_resident_mib() { return mib_in("/proc/self/status", "VmHWM:"); }
