#pragma once

#include <string_view>

#include "hads/error.hpp"

namespace hads::detail::sqlite {

/// The error for one of SQLite's extended result codes. Extended codes that later versions add are
/// judged by their primary code.
SqlError errorFor(int code, std::string_view message, std::string_view sql);

/// Whether the statement opens a file other than the node's, as ATTACH and VACUUM INTO do. What is
/// wrong with that file says nothing about the node.
bool opensAnotherFile(std::string_view sql);

}  // namespace hads::detail::sqlite
