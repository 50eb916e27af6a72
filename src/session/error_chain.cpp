#include "session/error_chain.hpp"

#include "base/text.hpp"
#include "hads/error.hpp"

namespace hads::detail {
namespace {

template <class Kind>
std::exception_ptr nestIn(const Kind& outer, const std::exception_ptr& inner) {
  try {
    try {
      std::rethrow_exception(inner);
    } catch (...) {
      std::throw_with_nested(outer);
    }
  } catch (...) {
    return std::current_exception();
  }
}

/// Nesting copies the outer error, so its type has to be found out first.
std::exception_ptr chain(const std::exception_ptr& outer, const std::exception_ptr& inner) {
  try {
    std::rethrow_exception(outer);
  } catch (const SqlError& error) {
    return nestIn(error, inner);
  } catch (const ConnectionLost& error) {
    return nestIn(error, inner);
  } catch (const OutcomeUnknown& error) {
    return nestIn(error, inner);
  } catch (const Timeout& error) {
    return nestIn(error, inner);
  } catch (const Cancelled& error) {
    return nestIn(error, inner);
  } catch (...) {
    return nestIn(Error{describe(outer)}, inner);
  }
}

}  // namespace

void throwChained(std::span<const std::exception_ptr> errors) {
  std::exception_ptr chained;
  for (std::size_t i = errors.size(); i-- > 0;) {
    chained = chained ? chain(errors[i], chained) : errors[i];
  }
  if (chained) std::rethrow_exception(chained);
}

}  // namespace hads::detail
