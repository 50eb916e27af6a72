// The SRV parser of c-ares 1.18 gives neither TTLs nor the targets' addresses, and newer versions
// deprecate it. So this file walks the records itself (RFC 1035, 4.1), and c-ares reads the names.

#include "listeners/dns/answer.hpp"

#include <ares.h>
#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/ascii.hpp"
#include "hads/error.hpp"

namespace hads::detail::dns {
namespace {

constexpr std::uint32_t kInternetClass = 1;

/// A cursor in a message. It throws `Error` rather than read past the end.
class MessageReader {
 public:
  explicit MessageReader(std::span<const unsigned char> message)
      : message_{message}, rest_{message} {}

  std::span<const unsigned char> bytes(std::size_t count) {
    if (count > rest_.size()) fail();
    const auto taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::uint32_t number(std::size_t size) {
    std::uint32_t value = 0;
    for (const unsigned char byte : bytes(size)) value = value << 8U | byte;
    return value;
  }

  /// Takes the next bytes as a reader of their own, whose names may point into the whole message.
  MessageReader part(std::size_t size) {
    MessageReader reader{message_};
    reader.rest_ = bytes(size);
    return reader;
  }

  std::string name() {
    char* text = nullptr;
    long length = 0;
    if (rest_.empty() ||
        ares_expand_name(rest_.data(), message_.data(), static_cast<int>(message_.size()), &text,
                         &length) != ARES_SUCCESS)
      fail();
    const std::unique_ptr<char, decltype(&ares_free_string)> owned{text, ares_free_string};
    bytes(static_cast<std::size_t>(length));
    return ascii::lower(text);
  }

  std::string address(RecordType type) {
    const bool ipv4 = type == RecordType::a;
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(ipv4 ? AF_INET : AF_INET6, bytes(ipv4 ? 4 : 16).data(), text.data(), text.size());
    if (!rest_.empty()) fail();
    return text.data();
  }

 private:
  [[noreturn]] static void fail() { throw Error{"the answer is malformed"}; }

  std::span<const unsigned char> message_;
  std::span<const unsigned char> rest_;
};

struct Record {
  std::string owner;
  RecordType type;
  bool internet;
  Duration ttl;
  MessageReader data;
};

Record takeRecord(MessageReader& reader) {
  std::string owner = reader.name();
  const auto type = static_cast<RecordType>(reader.number(2));
  const bool internet = reader.number(2) == kInternetClass;
  // RFC 2181 says that a TTL with its top bit set counts as zero.
  const std::chrono::seconds ttl{std::max(static_cast<std::int32_t>(reader.number(4)), 0)};
  return {std::move(owner), type, internet, ttl, reader.part(reader.number(2))};
}

SrvRecord takeSrvRecord(MessageReader& data) {
  SrvRecord record;
  record.priority = static_cast<int>(data.number(2));
  record.weight = static_cast<int>(data.number(2));
  record.port = static_cast<int>(data.number(2));
  record.target = data.name();
  return record;
}

Answer readAnswer(MessageReader reader, RecordType type) {
  reader.bytes(4);  // c-ares has checked the id and the flags.
  const std::uint32_t questions = reader.number(2);
  const std::uint32_t answers = reader.number(2);
  const std::uint32_t authorities = reader.number(2);
  const std::uint32_t others = authorities + reader.number(2);
  for (std::uint32_t i = 0; i < questions; ++i) {
    reader.name();
    reader.bytes(4);
  }

  Answer answer;
  for (std::uint32_t i = 0; i < answers; ++i) {
    Record record = takeRecord(reader);
    answer.ttl = std::min(answer.ttl, record.ttl);  // An alias on the way expires too.
    if (record.type != type || !record.internet) continue;
    if (type == RecordType::srv)
      answer.services.push_back(takeSrvRecord(record.data));
    else
      answer.addresses.push_back(record.data.address(type));
  }
  for (std::uint32_t i = 0; i < others && type == RecordType::srv; ++i) {
    Record record = takeRecord(reader);
    if (record.type != RecordType::a || !record.internet) continue;
    answer.ttl = std::min(answer.ttl, record.ttl);
    answer.targets[record.owner].push_back(record.data.address(RecordType::a));
  }
  return answer;
}

}  // namespace

Answer parseAnswer(std::span<const unsigned char> message, RecordType type) {
  try {
    return readAnswer(MessageReader{message}, type);
  } catch (const Error& error) {
    return {.failure = error.what()};
  }
}

}  // namespace hads::detail::dns
