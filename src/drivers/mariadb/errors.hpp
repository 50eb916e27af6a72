#pragma once

#include <string>
#include <string_view>

#include "hads/driver.hpp"

// What the error numbers of the servers and of the client library mean.

namespace hads::detail::mariadb {

/// Above 1900 the two servers give the same number different meanings.
enum class Flavour { mariadb, mysql };

inline constexpr unsigned kNoSuchSession = 1094;
inline constexpr unsigned kPacketTooLarge = 1153;
inline constexpr unsigned kUnknownStatement = 1243;
inline constexpr unsigned kCannotBePrepared = 1295;
inline constexpr unsigned kTooManyStatements = 1461;
inline constexpr unsigned kMustPrepareAgain = 1615;
inline constexpr unsigned kTlsFailure = 2026;

/// An error as the server sent it. With SIGNAL, an application can choose every part of it.
struct ServerError {
  unsigned code = 0;
  std::string state;
  std::string message;
};

/// A number whose SQLSTATE is not the one that the server gives it comes from a SIGNAL, and is
/// `other`. Only the kinds of violated constraints go by the number alone.
SqlErrorKind kindOf(const ServerError& error, Flavour flavour) noexcept;

/// The names that the message gives. The protocol has no fields for them, and only the English
/// messages are understood.
SqlError::Details detailsOf(const ServerError& error, Flavour flavour);

/// Whether a server sends this number just before it closes the connection.
bool mayEndLink(unsigned code, Flavour flavour) noexcept;

/// Whether this error shows that a commit was refused, so that nothing was committed.
bool refusesCommit(const ServerError& error, Flavour flavour) noexcept;

/// Whether the server says that the error arose in the middle of a commit.
bool interruptsCommit(const ServerError& error, Flavour flavour) noexcept;

/// Whether DDL that fails in this way may have failed in the commit with which it begins.
bool failsImplicitCommit(unsigned code) noexcept;

ConnectError::Reason reasonOf(unsigned code, std::string_view message);

}  // namespace hads::detail::mariadb
