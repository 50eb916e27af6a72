#include "control/request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace hads::detail::control {
namespace {

using RequestJson = nlohmann::ordered_json;

/// In the order of `Command`.
constexpr std::array<std::string_view, 5> kCommandNames{"status", "events", "drain", "resume",
                                                        "statements"};

Refusal malformed(std::string message) { return {"malformed", std::move(message)}; }

std::variant<Request, Refusal> readArguments(Command command, const RequestJson& fields) {
  Request request{command};
  if (command == Command::events && fields.contains("after")) {
    if (!fields["after"].is_number_unsigned())
      return malformed("\"after\" must be a sequence number");
    fields["after"].get_to(request.after);
  }
  if (command == Command::drain || command == Command::resume) {
    if (!fields.contains("node") || !fields["node"].is_string())
      return malformed("\"node\" must be the name of a node");
    fields["node"].get_to(request.node);
  }
  if (command == Command::drain && fields.contains("force")) {
    if (!fields["force"].is_boolean()) return malformed("\"force\" must be true or false");
    fields["force"].get_to(request.force);
  }
  if (command == Command::statements && fields.contains("look")) {
    if (!fields["look"].is_number_unsigned())
      return malformed("\"look\" must be the number from a pending reply");
    fields["look"].get_to(request.look);
  }
  return request;
}

}  // namespace

std::variant<Request, Refusal> parseRequest(std::string_view text) {
  if (text.size() > kMaxRequestBytes)
    return Refusal{"tooLarge", fmt::format("a request has at most {} bytes", kMaxRequestBytes)};

  bool tooDeep = false;
  const auto watchDepth = [&tooDeep](int depth, RequestJson::parse_event_t, RequestJson&) {
    tooDeep = tooDeep || depth > kMaxRequestDepth;
    return true;
  };
  const auto fields = RequestJson::parse(text, watchDepth, /*allow_exceptions=*/false);
  if (tooDeep)
    return Refusal{"tooLarge", fmt::format("a request is at most {} deep", kMaxRequestDepth)};
  if (!fields.is_object()) return malformed("a request is one JSON object");

  if (!fields.contains("version") || fields["version"] != kProtocolVersion)
    return Refusal{"unsupportedVersion", fmt::format("\"version\" must be {}", kProtocolVersion)};

  if (!fields.contains("command") || !fields["command"].is_string())
    return malformed("\"command\" must be the name of a command");
  const auto* name =
      std::ranges::find(kCommandNames, fields["command"].get_ref<const std::string&>());
  if (name == kCommandNames.end())
    return Refusal{"unknownCommand",
                   "the commands are status, statements, events, drain and resume"};
  return readArguments(static_cast<Command>(name - kCommandNames.begin()), fields);
}

std::string encode(const Request& request) {
  RequestJson fields;
  fields["version"] = kProtocolVersion;
  fields["command"] = kCommandNames.at(static_cast<std::size_t>(request.command));
  if (request.command == Command::events) fields["after"] = request.after;
  if (request.command == Command::drain || request.command == Command::resume)
    fields["node"] = request.node;
  if (request.command == Command::drain) fields["force"] = request.force;
  if (request.command == Command::statements) fields["look"] = request.look;
  return fields.dump(-1, ' ', false, RequestJson::error_handler_t::replace);
}

}  // namespace hads::detail::control
