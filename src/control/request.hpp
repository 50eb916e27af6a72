#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

// The messages are described in docs/operations.md. Within a version, fields are only ever added.

namespace hads::detail::control {

constexpr int kProtocolVersion = 1;
constexpr std::size_t kMaxRequestBytes = 4096;
constexpr int kMaxRequestDepth = 8;

enum class Command { status, events, drain, resume, statements };

struct Request {
  Command command = Command::status;
  std::uint64_t after = 0;
  std::string node{};
  bool force = false;
  std::uint64_t look = 0;

  bool operator==(const Request&) const = default;
};

/// Why a request was not carried out: a word for programs and a sentence for people.
struct Refusal {
  std::string code;
  std::string message;
};

/// Takes any bytes.
std::variant<Request, Refusal> parseRequest(std::string_view text);

std::string encode(const Request& request);

}  // namespace hads::detail::control
