// The text of the public enumerations. Programs and scripts rely on these spellings.

#include <array>

#include "hads/config.hpp"
#include "hads/event.hpp"
#include "hads/status.hpp"
#include "hads/tracer.hpp"

namespace hads {
namespace {

template <class Enum, class... Names>
std::string_view nameOf(Enum value, Names... names) noexcept {
  const std::array<std::string_view, sizeof...(names)> all{names...};
  const auto index = static_cast<std::size_t>(value);
  return index < all.size() ? all[index] : "unknown";
}

}  // namespace

std::string_view toString(Severity severity) noexcept {
  return nameOf(severity, "info", "warning", "error");
}

std::string_view toString(SpanKind kind) noexcept {
  return nameOf(kind, "read", "write", "attempt", "hedge", "begin", "statement", "commit");
}

std::string_view toString(EventKind kind) noexcept {
  return nameOf(kind, "nodeAdded", "nodeChanged", "nodeRemoved", "nodeUp", "nodeSuspect",
                "nodeDown", "nodeDrained", "nodeResumed", "primaryChanged", "writesRefused",
                "replicaLag", "retry", "commitSettled", "connectFailed", "connectionDropped",
                "leak", "slowQuery", "configuration", "control", "internalError", "nodeOutlier",
                "cancelFailed", "writesLost", "outcomeUnknown", "commitsStalled", "commitsResumed");
}

std::string_view toString(Role role) noexcept { return nameOf(role, "auto", "primary", "replica"); }

std::string_view toString(NodeState state) noexcept {
  return nameOf(state, "starting", "up", "suspect", "down", "draining");
}

}  // namespace hads
