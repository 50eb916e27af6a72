#pragma once

#include <exception>
#include <utility>

namespace hads::detail {

/// An error that another thread is about to get. The temporary of a plain `make_exception_ptr`
/// would share its message past that moment, which ThreadSanitizer takes for a race.
template <class Kind, class... Args>
std::exception_ptr errorPointer(Args&&... args) {
  return std::make_exception_ptr(Kind{std::forward<Args>(args)...});
}

}  // namespace hads::detail
