// The handle of a layout.
#pragma once

#include <tutti/tutti.h>

#include "engine/core/buffer_layout.hpp"

struct tutti_layout {
  std::shared_ptr<const tutti::core::BufferLayout> shared;
};
