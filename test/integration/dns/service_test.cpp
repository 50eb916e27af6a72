// The decisions of the DNS listener, on made-up answers. Nothing here sends a query.

#include "listeners/dns/service.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "support/fleet.hpp"

namespace hads::test {
namespace {

using detail::dns::Answer;
using detail::dns::RecordType;
using detail::dns::Service;

const DnsConfig kSrvConfig{.name = "_db._tcp.test", .urlTemplate = "mysql://${host}:${port}/d"};

/// The nodes that result if every question gets the answer for its type, as `URL*weight`.
std::string nodesGiven(Service& service, std::map<RecordType, Answer> byType) {
  const auto ask = [&](const std::vector<detail::dns::Question>& questions) {
    std::vector<Answer> answers;
    answers.reserve(questions.size());
    for (const auto& question : questions) answers.push_back(byType[question.type]);
    return answers;
  };
  std::string text;
  for (const NodeConfig& node : service.lookUp(ask).nodes)
    text += fmt::format("{}*{} ", node.url, node.weight);
  return text;
}

TEST_CASE("an SRV weight of 0 is a tiny share, or an equal one if its whole priority has it") {
  Service service{kSrvConfig};
  const Answer answer{.services = {{1, 0, "a", 1},
                                   {1, 2, "b", 1},
                                   {2, 0, "c", 1},
                                   {2, 0, "d", 1},
                                   {3, 0, "e", 1},
                                   {3, 65'535, "f", 1}}};
  CHECK(nodesGiven(service, {{RecordType::srv, answer}}) ==
        "mysql://a:1/d*1 mysql://b:1/d*2000 mysql://c:1/d*1 mysql://d:1/d*1 mysql://e:1/d*1 "
        "mysql://f:1/d*983025 ");
}

TEST_CASE("an SRV target cannot change the rest of the URL") {
  Service service{kSrvConfig};
  Answer answer{.services = {{0, 1, "good", 1}, {9, 9, "good", 1}, {0, 1, "portless", 0}}};
  for (const char* target :
       {"a/x?socket=y", "u@a", "a,b", "a:1", "a b", "%2frun", "${env:x}", "a\\.b"})
    answer.services.push_back({0, 1, target, 1});
  CHECK(nodesGiven(service, {{RecordType::srv, answer}}) == "mysql://good:1/d*1 ");
}

TEST_CASE("a target keeps its address while that is listed or cannot be looked up") {
  DnsConfig config = kSrvConfig;
  config.server = "192.0.2.53:53";
  Service service{config};
  const auto given = [&](const Answer& ipv4, const Answer& ipv6 = {}) {
    return nodesGiven(service, {{RecordType::srv, {.services = {{0, 1, "a", 1}}}},
                                {RecordType::a, ipv4},
                                {RecordType::aaaa, ipv6}});
  };
  const std::string first = "mysql://192.0.2.2:1/d*1 ";
  CHECK(given({}).empty());
  CHECK(given({.addresses = {"192.0.2.2"}}, {.addresses = {"::1"}}) == first);
  CHECK(given({.addresses = {"192.0.2.1", "192.0.2.2"}}) == first);
  CHECK(given({.failure = "timeout"}, {.addresses = {"::1"}}) == first);
  CHECK(given({}) == first);
  CHECK(given({.addresses = {"192.0.2.3"}}) == "mysql://192.0.2.3:1/d*1 ");
}

TEST_CASE("a failed query for one kind of address removes none of that kind") {
  Service service{{.name = "db.test", .urlTemplate = "mysql://${host}/d"}};
  const Answer ipv6{.addresses = {"::1"}};
  const std::string both = "mysql://192.0.2.1/d*1 mysql://[::1]/d*1 ";
  CHECK(nodesGiven(service, {{RecordType::a, {.addresses = {"192.0.2.1"}}},
                             {RecordType::aaaa, ipv6}}) == both);
  CHECK(nodesGiven(service, {{RecordType::a, {.failure = "timeout"}}, {RecordType::aaaa, ipv6}}) ==
        both);
  CHECK(nodesGiven(service, {{RecordType::aaaa, ipv6}}) == "mysql://[::1]/d*1 ");
}

TEST_CASE("a DNS message that is cut short is a failure, and a huge TTL counts as 0") {
  const std::vector<unsigned char> message{
      0,    1,   0x81, 0x80, 0,  1, 0,    1,   0,    0,
      0,    0,                          // The header.
      1,    's', 0,    0,    33, 0, 1,  // The question.
      0xC0, 12,  0,    33,   0,  1, 0xFF, 0,   0,    0,
      0,    10,  // The record's name, type, class, TTL and size.
      0,    1,   0,    2,    0,  3, 1,    'T', 0xC0, 12};
  const Answer whole = detail::dns::parseAnswer(message, RecordType::srv);
  CHECK((whole.services == std::vector<detail::dns::SrvRecord>{{1, 2, "t.s", 3}}));
  CHECK(whole.ttl == Duration{});
  for (std::size_t size = 0; size < message.size(); ++size)
    CHECK_FALSE(detail::dns::parseAnswer({message.data(), size}, RecordType::srv).failure.empty());
}

TEST_CASE("a bad DNS setting is refused with its cause, and without a secret") {
  const std::string url = "mysql://${host}/d";
  for (const auto& [config, cause] : std::vector<std::pair<DnsConfig, std::string>>{
           {{"", url}, "DNS name"},
           {{"mysql://app:tiger@a/d", url}, "DNS name"},
           {{"a..test", url}, "DNS name"},
           {{"a.test", ""}, "must have ${host}"},
           {{"a.test", "mysql://${host}:${port}/d"}, "address records have no ${port}"},
           {{"a.test", "mysql://app:tiger@${host}:x/d"}, "urlTemplate is invalid"},
           {{"a.test", url, "consul:8600"}, "an IP address and a port"},
           {{"a.test", url, "127.0.0.1:0"}, "an IP address and a port"},
           {{"a.test", url, "", std::chrono::minutes{1}}, "no longer than maxTtl"},
       }) {
    const std::string message =
        messageOf<ConfigError>([&given = config] { DnsNodeListener{given}; });
    CHECK_MESSAGE(contains(message, cause), message);
    CHECK_FALSE(contains(message, "tiger"));
  }
}

}  // namespace
}  // namespace hads::test
