// tutti's own modules, which lie beside libtutti.so and are loaded when first needed.
#pragma once

#include <string>
#include <string_view>

namespace tutti::core {

/// Of libtutti_NAME.so, whether or not it exists. `in_tutti` is any address inside libtutti.so or the
/// command.
std::string module_path(std::string_view name, const void* in_tutti);

}  // namespace tutti::core
