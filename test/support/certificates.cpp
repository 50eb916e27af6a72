#include "support/certificates.hpp"

#include "support/database_server.hpp"
#include "support/process.hpp"

namespace hads::test {
namespace {

KeyPair makeKeyPair(const TempDir& folder, const std::string& name, const Argv& more = {}) {
  KeyPair pair{folder.file(name + ".crt"), folder.file(name + ".key")};
  Argv argv{"openssl", "req",   "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-noenc",  "-days", "2"};
  argv.insert(argv.end(), {"-subj", "/CN=" + name, "-out", pair.certificate, "-keyout", pair.key});
  argv.insert(argv.end(), more.begin(), more.end());
  runOrThrow(argv);
  return pair;
}

Certificates makeCertificates(const TempDir& folder) {
  const auto ca = makeKeyPair(folder, "ca");
  const auto untrustedCa = makeKeyPair(folder, "untrusted-ca");
  const auto issue = [&](const KeyPair& by, const std::string& name, const std::string& moreNames) {
    return makeKeyPair(
        folder, name,
        {"-CA", by.certificate, "-CAkey", by.key, "-addext", "basicConstraints=CA:FALSE", "-addext",
         "subjectAltName=DNS:" + name + moreNames});
  };
  const std::string twoAddresses = ",IP:127.0.0.1,IP:127.0.0.2";
  return {.ca = ca.certificate,
          .untrustedCa = untrustedCa.certificate,
          .server = issue(ca, "localhost", ",IP:127.0.0.1"),
          .wrongName = issue(ca, "other.invalid", ""),
          .client = issue(ca, DatabaseServer::kUser, ""),
          .twoAddresses = issue(ca, "two.invalid", twoAddresses),
          .untrusted = issue(untrustedCa, "untrusted.invalid", twoAddresses)};
}

}  // namespace

const Certificates& certificates() {
  static const TempDir folder;
  static const Certificates made = makeCertificates(folder);
  return made;
}

}  // namespace hads::test
