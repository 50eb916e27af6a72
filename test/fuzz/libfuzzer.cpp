// The entry point for libFuzzer. HADS_FUZZ_TARGET names the target: see scripts/fuzz.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include "fuzz/targets.hpp"

namespace {

const hads::fuzz::Target& chosenTarget() {
  const char* const name = ::secure_getenv("HADS_FUZZ_TARGET");
  for (const hads::fuzz::Target& target : hads::fuzz::targets())
    if (name != nullptr && target.name == name) return target;
  throw std::invalid_argument{"HADS_FUZZ_TARGET names no target"};
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const hads::fuzz::Target& target = chosenTarget();
  target.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
