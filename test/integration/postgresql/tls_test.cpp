#include <doctest/doctest.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "integration/postgresql/client.hpp"
#include "support/certificates.hpp"
#include "support/server_user.hpp"

namespace hads::test {
namespace {

/// "tls", "plain" or "refused".
std::string transportTo(const std::string& url) {
  try {
    const bool tls =
        Client{url}.value("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == "true";
    return tls ? "tls" : "plain";
  } catch (const ConnectError& error) {
    return error.reason() == ConnectError::Reason::rejected ? "refused" : error.what();
  }
}

/// Starts a server on 127.0.0.1 and 127.0.0.2. Without a certificate it offers no TLS.
std::unique_ptr<DatabaseServer> startWithCertificate(ServerKind kind, const KeyPair* pair) {
  ServerSettings settings{{"listen_addresses", "127.0.0.1,127.0.0.2"}};
  // The server reads the files once, as it starts, and must own the key.
  const TempDir folder;
  if (pair != nullptr) {
    std::filesystem::copy(pair->certificate, folder.file("crt"));
    std::filesystem::copy(pair->key, folder.file("key"));
    giveToServerUser(folder.path());
    settings.insert(settings.end(), {{"ssl", "on"},
                                     {"ssl_cert_file", folder.file("crt")},
                                     {"ssl_key_file", folder.file("key")}});
  }
  return startServer(kind, {.settings = settings});
}

/// What one `sslmode` must give against each kind of server.
struct TlsRow {
  std::string_view mode;
  std::string_view good;
  std::string_view misnamed;
  /// `sslrootcert` names an authority that has not signed the certificate.
  std::string_view untrusted;
  /// No authority is named.
  std::string_view unchecked;
  std::string_view withoutTls;
};

constexpr auto kTlsMatrix = std::to_array<TlsRow>({
    {"disable", "plain", "plain", "plain", "plain", "plain"},
    {"allow", "plain", "plain", "plain", "plain", "plain"},
    {"prefer", "tls", "tls", "plain", "tls", "plain"},
    {"require", "tls", "tls", "refused", "tls", "refused"},
    {"verify-ca", "tls", "tls", "refused", "refused", "refused"},
    {"verify-full", "tls", "refused", "refused", "refused", "refused"},
});

TEST_CASE("each sslmode checks what it promises, on any loopback address") {
  const Certificates& files = certificates();
  for (const ServerKind kind : postgresKinds()) {
    const auto good = startWithCertificate(kind, &files.twoAddresses);
    const auto misnamed = startWithCertificate(kind, &files.wrongName);
    const auto withoutTls = startWithCertificate(kind, nullptr);
    for (const std::string address : {"127.0.0.1", "127.0.0.2"}) {
      for (const TlsRow& row : kTlsMatrix) {
        INFO(kindName(kind), " on ", address, " with ", std::string{row.mode});
        const auto transport = [&](const DatabaseServer& server, const std::string& authority) {
          return transportTo(fmt::format("{}?sslmode={}&sslrootcert={}",
                                         server.url(server.port(), address), row.mode, authority));
        };
        CHECK(transport(*good, files.ca) == std::string{row.good});
        CHECK(transport(*misnamed, files.ca) == std::string{row.misnamed});
        CHECK(transport(*good, files.untrustedCa) == std::string{row.untrusted});
        CHECK(transport(*good, "") == std::string{row.unchecked});
        CHECK(transport(*withoutTls, files.ca) == std::string{row.withoutTls});
      }
    }
  }
}

}  // namespace
}  // namespace hads::test
