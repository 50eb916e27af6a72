#pragma once

#include <string_view>

#include "hads/result_set.hpp"

namespace hads::detail::mariadb {

/// Whether the rows of SHOW GRANTS surely give the TRIGGER privilege on a table. MySQL hides its
/// triggers from any other user. A grant for a pattern of database names does not count.
bool mayListTriggers(const ResultSet& grants, std::string_view database, std::string_view table);

}  // namespace hads::detail::mariadb
