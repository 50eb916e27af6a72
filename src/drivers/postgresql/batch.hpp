#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "drivers/postgresql/backend.hpp"
#include "drivers/postgresql/sql_traits.hpp"

namespace hads::detail::pg {

/// Runs a statement for each row of `parameters` in one pipeline, with the types that a loop would
/// declare. It parses the text afresh, as the unnamed statement. Returns the rows affected.
std::uint64_t runBatch(Backend& backend, const std::string& sql, const SqlTraits& traits,
                       std::span<const Value> parameters, std::size_t rows, Waiter& waiter);

}  // namespace hads::detail::pg
