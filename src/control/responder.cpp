#include "control/responder.hpp"

#include "hads/error.hpp"

namespace hads::detail::control {
namespace {

/// The name under which `status` lists the node, which may have a prefix. Empty if none.
std::string listedName(const Status& status, const std::string& node) {
  std::string prefixed;
  for (const NodeStatus& candidate : status.nodes) {
    if (candidate.name == node) return node;
    if (!candidate.name.ends_with("." + node)) continue;
    if (prefixed.empty() || candidate.name.size() < prefixed.size()) prefixed = candidate.name;
  }
  return prefixed;
}

Reply steer(HighAvailableDataSource& source, const Request& request) {
  const bool draining = request.command == Command::drain;
  const std::string name = listedName(source.status(), request.node);
  try {
    if (draining)
      source.drain(request.node, request.force);
    else
      source.resume(request.node);
  } catch (const UsageError& error) {
    const bool known = draining && !name.empty();
    return {.refusal = Refusal{known ? "lastNode" : "unknownNode", error.what()}};
  }
  return {.node = name.empty() ? request.node : name};
}

Reply carryOut(HighAvailableDataSource& source, ActivityReporter& reporter,
               const Request& request) {
  if (request.command == Command::status) return {.status = source.status()};
  if (request.command == Command::statements) return {.activity = reporter.report(request.look)};
  if (request.command != Command::events) return steer(source, request);
  std::vector<EventRecord> records;
  for (const Event& event : source.events(request.after)) records.push_back(toRecord(event));
  return {.events = std::move(records)};
}

}  // namespace

Reply respond(HighAvailableDataSource& source, ActivityReporter& reporter,
              std::string_view text) try {
  auto parsed = parseRequest(text);
  if (auto* refusal = std::get_if<Refusal>(&parsed)) return {.refusal = std::move(*refusal)};
  return carryOut(source, reporter, std::get<Request>(parsed));
} catch (const std::exception& error) {
  return {.refusal = Refusal{"failed", error.what()}};
}

}  // namespace hads::detail::control
