#pragma once

#include <string_view>
#include <vector>

#include "hads/driver.hpp"

// The ways in which client libraries list several hosts. Each `hostsOf` function returns an
// endpoint for each host, or throws a `ConfigError` that quotes nothing of the text.

namespace hads::detail {

/// Whether the text starts like libpq's `host=db1 port=5432`.
bool isKeywordString(std::string_view text);
std::vector<Endpoint> hostsOfKeywords(std::string_view text);

/// Whether a parameter such as `host=a,b` lists several values.
bool hasListParameter(const Endpoint& endpoint);
/// Reads the URLs of libpq and pgjdbc.
std::vector<Endpoint> hostsOfPostgresUrl(std::string_view url);

/// Whether the URL has Connector/J's form `user:password@host,user:password@host`.
bool hasCredentialsPerHost(std::string_view url);
/// Reads the URLs of MySQL's and MariaDB's Connector/J.
std::vector<Endpoint> hostsOfMysqlUrl(std::string_view url);

/// The parts between commas, without the blanks around them. Commas in brackets and parentheses do
/// not count. Throws if there are more parts than a URL may have hosts.
std::vector<std::string_view> commaSeparated(std::string_view text);

}  // namespace hads::detail
