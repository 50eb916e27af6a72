#include "cli/application.hpp"

#include "hads/error.hpp"

namespace hads::cli {

namespace control = detail::control;

control::Reply askApplication(const control::Target& target, const control::Request& request) {
  control::Reply reply = control::ask(target, request);
  if (!reply.refusal) return reply;
  const auto& [code, message] = *reply.refusal;
  if (code == "unknownNode") throw UsageError{message + "\n`hads status` lists the nodes."};
  if (code == "lastNode")
    throw Error{message + "\nResume or add another node first, or repeat this with --force."};
  if (code == "unknownCommand")
    throw Error{"the application has an older hads, which lacks this command"};
  throw Error{"the application refused: " + message};
}

Status fetchStatus(const control::Target& target) {
  return askApplication(target, {control::Command::status}).status.value_or(Status{});
}

}  // namespace hads::cli
