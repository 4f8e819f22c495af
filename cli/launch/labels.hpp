// Copying the ranks' output, with a label before each line.
#pragma once

#include <string>
#include <vector>

#include "launch/pipe.hpp"

namespace tutti::cli {

struct LabelledStream {
  Descriptor source;
  int destination;
  std::string label;
};

/// Copies whole lines, so that ranks never mix within one, until every source has ended.
void copy_labelled(std::vector<LabelledStream> streams);

}  // namespace tutti::cli
