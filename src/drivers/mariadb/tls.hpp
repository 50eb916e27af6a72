#pragma once

#include <mysql.h>

#include "drivers/mariadb/io_scope.hpp"
#include "drivers/mariadb/options.hpp"

namespace hads::detail::mariadb {

/// Given no authority, the library loads all of the system's, which takes over 100 ms, even in a
/// mode that checks no certificate.
enum class UnusedAuthorities { skip, load };

/// Makes one login honour a TLS mode, with Connector/C 3.3 and 3.4 alike. A server that the mode
/// rejects is sent neither the user name nor the password.
class TlsSetup {
 public:
  /// Sets the handle's options. Throws `ConnectError` if this library cannot honour the mode.
  TlsSetup(MYSQL* handle, const TlsOptions& options, UnusedAuthorities authorities);

  /// To be called when TCP has connected, before the library reads the server's greeting.
  void onConnected(int socket, IoScope& scope);

  /// After a failed login: whether skipping the authorities may have been the cause.
  bool missedHandshake() const noexcept;

 private:
  void skipAuthorities(int socket, IoScope& scope);

  MYSQL* handle_;
  TlsMode mode_;
  UnusedAuthorities authorities_;
  bool awaitsHandshake_ = false;
};

}  // namespace hads::detail::mariadb
