#include "control/keys.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zmq.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>

#include "base/ascii.hpp"
#include "base/text.hpp"
#include "control/unix_socket.hpp"
#include "hads/error.hpp"

namespace hads::detail::control {
namespace {

constexpr std::size_t kKeyBytes = 32;
constexpr std::string_view kSecretLabel = "secret=";

using Z85Key = std::array<char, 41>;

std::string fromZ85(const Z85Key& text) {
  std::string key(kKeyBytes, '\0');
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(key.data()), text.data());
  return key;
}

[[noreturn]] void failWithoutCurve() {
  throw ConfigError{"this libzmq was built without CURVE; use an ipc:// endpoint"};
}

std::string publicKeyOf(const std::string& secretKey) {
  Z85Key secretText{};
  Z85Key publicText{};
  zmq_z85_encode(secretText.data(), reinterpret_cast<const std::uint8_t*>(secretKey.data()),
                 secretKey.size());
  if (zmq_curve_public(publicText.data(), secretText.data()) != 0) failWithoutCurve();
  return fromZ85(publicText);
}

[[noreturn]] void failOnKeyFile(std::string_view verb, const std::string& path, int error) {
  throw ConfigError{
      fmt::format("cannot {} the key file {}: {}", verb, printable(path), errorText(error))};
}

/// The key on the first line that starts with the label, so that a comment does not count.
std::optional<std::string> secretIn(std::string_view content) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (content.starts_with(kByteOrderMark)) content.remove_prefix(kByteOrderMark.size());
  while (!content.empty()) {
    const std::string_view line = ascii::trim(ascii::takeUntil(content, '\n'));
    if (line.starts_with(kSecretLabel))
      return parseKey(line.substr(kSecretLabel.size(), 2 * kKeyBytes));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> parseKey(std::string_view text) {
  if (text.size() != 2 * kKeyBytes) return std::nullopt;
  std::string key;
  for (std::size_t at = 0; at < text.size(); at += 2) {
    std::uint8_t byte = 0;
    const char* end = text.data() + at + 2;
    if (std::from_chars(end - 2, end, byte, 16).ptr != end) return std::nullopt;
    key += static_cast<char>(byte);
  }
  return key;
}

std::string keyText(std::string_view key) {
  std::string text;
  for (const char byte : key) text += fmt::format("{:02x}", static_cast<std::uint8_t>(byte));
  return text;
}

std::string createKeyFile(const std::string& path) {
  Z85Key publicText{};
  Z85Key secretText{};
  if (zmq_curve_keypair(publicText.data(), secretText.data()) != 0) failWithoutCurve();
  std::string publicKey = keyText(fromZ85(publicText));
  const std::string content =
      fmt::format("# A hads control key. Share only the public half.\npublic={}\n{}{}\n", publicKey,
                  kSecretLabel, keyText(fromZ85(secretText)));

  const Descriptor file{::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file && errno == EEXIST)
    throw ConfigError{printable(path) + " exists already; choose another name, or delete it first"};
  if (!file) failOnKeyFile("create", path, errno);
  errno = ENOSPC;  // What a short write means; it sets no error.
  if (::write(file.get(), content.data(), content.size()) != std::ssize(content) ||
      ::fsync(file.get()) != 0) {
    const int error = errno;
    ::unlink(path.c_str());
    failOnKeyFile("write", path, error);
  }
  return publicKey;
}

KeyPair readKeyFile(const std::string& path) {
  // A key given in place of its file's name may be the secret one.
  if (parseKey(path)) throw ConfigError{"the key file's name is a key; give the path of the file"};
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  std::array<char, 4096> buffer{};
  const ssize_t size = file ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
  if (size < 0) failOnKeyFile("read", path, errno);

  const auto secretKey = secretIn({buffer.data(), static_cast<std::size_t>(size)});
  if (!secretKey)
    throw ConfigError{printable(path) + " holds no secret key; make one with `hads keygen FILE`"};
  return {publicKeyOf(*secretKey), *secretKey};
}

}  // namespace hads::detail::control
