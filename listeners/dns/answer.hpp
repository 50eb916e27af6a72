#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "hads/options.hpp"

namespace hads::detail::dns {

/// With the numbers that they have in a DNS message.
enum class RecordType : std::uint16_t { a = 1, aaaa = 28, srv = 33 };

struct Question {
  std::string name;
  RecordType type = RecordType::a;
};

struct SrvRecord {
  int priority = 0;
  int weight = 0;
  /// In lower case, without a final dot. Empty for `.`, which says that there is no such service.
  std::string target{};
  int port = 0;

  auto operator<=>(const SrvRecord&) const = default;
};

/// What a server said. A name that does not exist gives no records and no failure.
struct Answer {
  /// Why nothing is known. Empty if the server answered.
  std::string failure{};
  std::vector<std::string> addresses{};
  std::vector<SrvRecord> services{};
  /// The IPv4 addresses that came along with SRV records, by target.
  std::map<std::string, std::vector<std::string>> targets{};
  /// The shortest of its records' TTLs.
  Duration ttl = Duration::max();
};

/// Reads the records of one type from a DNS message. A malformed message gives a `failure`.
Answer parseAnswer(std::span<const unsigned char> message, RecordType type);

}  // namespace hads::detail::dns
