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

}  // namespace hads
