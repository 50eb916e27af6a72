#pragma once

#include <string>

namespace hads::test {

/// Paths of PEM files.
struct KeyPair {
  std::string certificate;
  std::string key;
};

struct Certificates {
  std::string ca;           ///< Signed the pairs below, but for `untrusted`.
  std::string untrustedCa;  ///< Signed only `untrusted`.
  KeyPair server;           ///< For 127.0.0.1 and localhost.
  KeyPair wrongName;        ///< For another host.
  KeyPair client;           ///< For the database servers' ordinary user.
  KeyPair twoAddresses;     ///< For 127.0.0.1 and 127.0.0.2.
  KeyPair untrusted;        ///< For the same two addresses.
};

/// Made on first use; they last as long as this process.
const Certificates& certificates();

}  // namespace hads::test
