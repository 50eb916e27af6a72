#include "hads/error.hpp"

#include <utility>

namespace hads {

Error::Error(const std::string& message, std::string node)
    : std::runtime_error{message}, node_{std::move(node)} {}

SqlError::SqlError(const std::string& message, SqlErrorKind kind, std::string sqlState,
                   int vendorCode, std::string node)
    : Error{message, std::move(node)},
      kind_{kind},
      sqlState_{std::move(sqlState)},
      vendorCode_{vendorCode} {}

SqlError::SqlError(const std::string& message, SqlErrorKind kind, std::string sqlState,
                   int vendorCode, std::string node, Details details)
    : SqlError{message, kind, std::move(sqlState), vendorCode, std::move(node)} {
  details_ = std::make_shared<const Details>(std::move(details));
}

const SqlError::Details& SqlError::details() const noexcept {
  static const Details none;
  return details_ ? *details_ : none;
}

}  // namespace hads
