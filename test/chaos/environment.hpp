#pragma once

#include <cstdlib>
#include <string>

namespace hads::test {

inline int numberFromEnvironment(const char* name, int otherwise) {
  const char* const text = secure_getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

}  // namespace hads::test
