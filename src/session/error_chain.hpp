#pragma once

#include <exception>
#include <span>

namespace hads::detail {

/// Throws the first of `errors`, with each later one nested in the one before. Returns if there
/// are none.
void throwChained(std::span<const std::exception_ptr> errors);

}  // namespace hads::detail
