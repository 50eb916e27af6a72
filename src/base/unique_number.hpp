#pragma once

#include <atomic>
#include <cstdint>

namespace hads::detail {

/// Above zero, and never the same twice in a process.
inline std::uint64_t uniqueNumber() noexcept {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

}  // namespace hads::detail
