#pragma once

#include <cstdint>
#include <source_location>

#include "hads/detail/work.hpp"

namespace hads::detail {

/// The work of running `statements`, which must outlive it.
Work workOf(Statements& statements) noexcept;
/// Null if the work is a function.
const Statements* statementsOf(const Work& work) noexcept;
/// Tells kinds of work apart, by where the call is made and what it runs.
std::uint64_t workKeyOf(const Work& work, std::source_location where) noexcept;

}  // namespace hads::detail
