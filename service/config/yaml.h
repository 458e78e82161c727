// YAML text into a tree of settings.
#pragma once

#include <string>

#include "service/config/node.h"

namespace threadmill::service {

// Expands anchors and `<<` merges. Throws `ConfigError` on bad syntax or a duplicate key.
Node ParseYaml(const std::string& text, const std::string& file_name);

}  // namespace threadmill::service
