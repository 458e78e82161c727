// Unsigned integers of a fixed width, with the highest byte first.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace threadmill::service {

inline void AppendBigEndian(std::string& bytes, std::uint64_t number, int width) {
  while (--width >= 0) bytes.push_back(static_cast<char>(number >> (8 * width)));
}

inline std::uint64_t ReadBigEndian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

}  // namespace threadmill::service
