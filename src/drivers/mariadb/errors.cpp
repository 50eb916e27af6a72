#include "drivers/mariadb/errors.hpp"

#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "base/ascii.hpp"

namespace hads::detail::mariadb {
namespace {

constexpr unsigned kCannotConnect = 2002;
constexpr unsigned kOptionPrevents = 1290;
constexpr unsigned kHookFailed = 3100;

bool among(unsigned code, std::initializer_list<unsigned> codes) noexcept {
  return std::ranges::find(codes, code) != codes.end();
}

bool mentions(std::string_view message, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return ascii::contains(message, part); });
}

/// When TLS is wanted, the library quotes an error that came before the handshake.
unsigned quotedCode(std::string_view message) {
  constexpr std::string_view kLead = "cannot be verified: ";
  const auto at = message.find(kLead);
  unsigned code = kCannotConnect;
  if (at == std::string_view::npos) return code;
  std::from_chars(message.data() + at + kLead.size(), message.data() + message.size(), code);
  return code;
}

/// The errors that another node may not give.
bool isServerFault(const ServerError& error, bool mysql) noexcept {
  const unsigned code = error.code;
  // MariaDB's table is in the dictionary, but its storage engine cannot find it.
  if (!mysql && code == 1932) return error.state == "42S02";
  if (error.state != "HY000" && error.state != "HY001") return false;
  const bool corruption =
      among(code, {1033, 1034, 1035, 1194, 1195, 1602, 1712, 1817, 1877, 3000}) ||
      (mysql && among(code, {1881, 3185, 3830}));
  const bool io = among(code, {1004, 1015, 1016, 1017, 1018, 1023, 1024, 1026, 1030, 1296, 1598,
                               1810, 1811, 1812, 1814, 1878}) ||
                  (mysql && code == 3510);
  // Numbers below 1000 come straight from the servers' file layer, and from 120 on from an engine.
  const bool files = among(code, {1, 2, 3, 4, 5, 9, 14, 20, 23, 29}) ||
                     among(code, {126, 127, 128, 130, 134, 135, 136, 144, 145, 175, 176, 180});
  const bool disk = among(code, {1021, 1114, 3019}) || code == (mysql ? 3675 : 4139);
  const bool memory =
      among(code, {1037, 1038, 1041, 1135, 1206, 3015}) || (mysql && among(code, {3950, 4081}));
  return corruption || io || files || disk || memory;
}

SqlErrorKind constraintKind(unsigned code, bool mysql) noexcept {
  using enum SqlErrorKind;
  if (among(code, {1022, 1062, 1169, 1569, 1586, 1761, 1762, 1859})) return uniqueViolation;
  if (among(code, {1216, 1217, 1451, 1452})) return foreignKeyViolation;
  if (among(code, {1048, 1263, 1364, 1423})) return notNullViolation;
  return code == (mysql ? 3819 : 4025) ? checkViolation : other;
}

/// The kinds that come from other sessions, or from a limit on time.
SqlErrorKind conflictKind(const ServerError& error, bool mysql) noexcept {
  using enum SqlErrorKind;
  const auto is = [&](std::string_view state, std::initializer_list<unsigned> codes) {
    return error.state == state && among(error.code, codes);
  };
  if (is("40001", {1213}) || is("XA102", {1614})) return deadlock;
  if (is("HY000", {1020, 1412}) || is("40001", {1020}) || (mysql && is("40000", {3101})))
    return serializationFailure;
  if (is("HY000", {1205}) || (mysql && is("HY000", {3572}))) return lockTimeout;
  if (is("70100", {1317}) || (mysql ? is("HY000", {3024}) : is("70100", {1969})))
    return interrupted;
  return other;
}

}  // namespace

SqlErrorKind kindOf(const ServerError& error, Flavour flavour) noexcept {
  using enum SqlErrorKind;
  const bool mysql = flavour == Flavour::mysql;
  const auto is = [&](std::string_view state, std::initializer_list<unsigned> codes) {
    return error.state == state && among(error.code, codes);
  };
  if (is("42000", {1064, 1149})) return syntax;
  if (is("42S02", {1051, 1109, 1146}) || (!mysql && is("42S02", {4091, 4092})))
    return undefinedTable;
  if (is("42000", {1044, 1142, 1143, 1227, 1370}) || is("28000", {1045, 1698}) ||
      is("HY000", {1095, 1345}) || is("HY000", {mysql ? 3879U : 1979U}))
    return permissionDenied;
  // The message names the option in every language. Another is --secure-file-priv.
  if (is("HY000", {kOptionPrevents}))
    return mentions(error.message, {"read-only", "read_only"}) ? readOnly : other;
  if (is("HY000", {1036, 1836, 1874}) || is("25006", {1792})) return readOnly;
  if (is("08S01", {1047})) return notReady;
  if (mysql && is("HY000", {kHookFailed}) && mentions(error.message, {"before_commit"}))
    return notReady;
  if (const SqlErrorKind kind = conflictKind(error, mysql); kind != other) return kind;
  return isServerFault(error, mysql) ? serverFault : constraintKind(error.code, mysql);
}

bool mayEndLink(unsigned code, Flavour flavour) noexcept {
  const bool fromNetwork = code >= 1152 && code <= 1161;
  const bool killed = flavour == Flavour::mysql ? among(code, {3169, 4031, 4082}) : code == 1927;
  return fromNetwork || killed || among(code, {1053, 1184});
}

bool refusesCommit(const ServerError& error, Flavour flavour) noexcept {
  using enum SqlErrorKind;
  const SqlErrorKind kind = kindOf(error, flavour);
  if (kind != other) return kind != interrupted && kind != serverFault;
  // The binary log's cache is full, or the rules of XA or of stored programs forbid the commit.
  if (among(error.code, {1197, kOptionPrevents, 1399, 1402, 1422, 1613, 1705})) return true;
  return error.code == (flavour == Flavour::mariadb ? 4060 : 3231);
}

bool interruptsCommit(const ServerError& error, Flavour flavour) noexcept {
  const bool hook = flavour == Flavour::mysql && error.code == kHookFailed;
  return error.state == "HY000" && (error.code == 1180 || hook) && !refusesCommit(error, flavour);
}

bool failsImplicitCommit(unsigned code) noexcept {
  return among(code, {1180, kOptionPrevents, kHookFailed, 3101});
}

ConnectError::Reason reasonOf(unsigned code, std::string_view message) {
  using enum ConnectError::Reason;
  if (code == kCannotConnect) code = quotedCode(message);
  if (among(code, {1040, 1135, 1203, 1226})) return full;
  if (among(code, {1045, 1698, 1820, 1862, 3118, 3955, 4150, 4151})) return credentials;
  if (among(code, {1047, 1053, 3032})) return refused;
  if (code == kTlsFailure) {
    // A link that dies during the handshake gets the same number as a bad certificate.
    const bool cut = mentions(message, {"unexpected eof", "reset by peer", "Broken pipe"});
    return cut ? unreachable : rejected;
  }
  const bool silence = among(code, {1043, 1158, 1159, 1160, 1161, 1184, 1317, 1927, kCannotConnect,
                                    2003, 2004, 2005, 2006, 2013, 2027, 2055, 3169});
  return silence ? unreachable : rejected;
}

}  // namespace hads::detail::mariadb
