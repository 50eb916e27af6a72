#include "cluster/election.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hads::detail {
namespace {

bool sameServer(const Contender& one, const Contender& other) {
  const auto& first = one.seen->server;
  const auto& second = other.seen->server;
  return &one == &other ||
         (first && second && !first->identity.empty() && first->identity == second->identity);
}

/// A rival that has fallen silent is not gone. But one that was last heard before the other became
/// writable has probably been replaced by it.
bool rivals(const Contender& rival, const Contender& winner) {
  const bool heardNow = rival.seen->verdict.answering && rival.seen->current;
  return !sameServer(rival, winner) &&
         (heardNow || rival.seen->askedAt >= winner.seen->writableSince);
}

/// After a tie, the winner too.
void deposeOthers(ElectionResult& result, std::span<const Contender> contenders,
                  const Contender& winner) {
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    const bool beaten = result.tied || !sameServer(contenders[i], winner);
    if (beaten && result.offices[i] == Office::none) result.offices[i] = Office::deposed;
  }
}

}  // namespace

std::string serverKey(const Contender& contender) {
  const auto& server = contender.seen->server;
  if (server && !server->identity.empty()) return "server " + server->identity;
  return fmt::format("node {}", contender.name);
}

ElectionResult Election::hold(std::span<const Contender> contenders, TimePoint now) {
  rememberEpochs(contenders);
  const bool pinned =
      std::ranges::find(contenders, Role::primary, &Contender::role) != contenders.end();
  ElectionResult result{.offices = std::vector(contenders.size(), Office::none)};
  std::string why = pinned ? "no node with role=primary answers and is writable"
                           : "no node that answers is writable";
  std::vector<std::size_t> claimants;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    const Contender& contender = contenders[i];
    if (!contender.seen->writable() || contender.seen->verdict.state == NodeState::down) continue;
    if (superseded(contender, contenders)) {
      result.offices[i] = Office::superseded;
      why =
          fmt::format("{} is an old primary, and the newer one cannot take writes", contender.name);
    } else if (contender.role == (pinned ? Role::primary : Role::automatic)) {
      claimants.push_back(i);
    }
  }
  const auto answering = [&](std::size_t i) { return contenders[i].seen->verdict.answering; };
  std::ranges::sort(claimants, {},
                    [&](std::size_t i) { return std::pair{!contenders[i].seen->current, i}; });
  const auto first = std::ranges::find_if(claimants, answering);
  if (first == claimants.end()) return refuse(std::move(result), std::move(why));
  const Contender& winner = contenders[*first];

  if (!multiPrimary_) {
    const auto rival = std::ranges::find_if(
        claimants, [&](std::size_t i) { return rivals(contenders[i], winner); });
    result.tied = rival != claimants.end();
    if (!result.tied) result.awaited = unheard(contenders, winner, now);
    if (!result.awaited.empty()) {
      result.whyNoPrimary = fmt::format("{} is writable, but {} has yet to say whether it is too",
                                        winner.name, contenders[result.awaited.front()].name);
      return result;
    }
    deposeOthers(result, contenders, winner);
    if (result.tied) {
      return refuse(std::move(result),
                    fmt::format("{} and {} are different servers and both are writable; make one "
                                "read-only, give one role=primary, or set multiPrimary",
                                winner.name, contenders[*rival].name));
    }
  }
  result.primary = *first;
  for (const std::size_t i : claimants) {
    if (answering(i) && result.offices[i] == Office::none) result.offices[i] = Office::writer;
  }
  return result;
}

ElectionResult Election::refuse(ElectionResult result, std::string why) {
  winning_.clear();
  result.whyNoPrimary = std::move(why);
  return result;
}

void Election::rememberEpochs(std::span<const Contender> contenders) {
  for (const Contender& contender : contenders) {
    const auto& server = contender.seen->server;
    if (!server || server->cluster.empty() || server->epoch == 0) continue;
    Newest& newest = newest_[server->cluster];
    if (server->writable && server->epoch > newest.epoch) {
      newest = {server->epoch, std::string{contender.name}};
    } else if (!server->writable && server->epoch < newest.epoch &&
               newest.witness == contender.name) {
      // It was rebuilt as a replica of the older history: its promotion has been undone.
      newest.epoch = server->epoch;
    }
  }
}

bool Election::outdated(const ServerStatus& server) const {
  const auto newest = newest_.find(server.cluster);
  return newest != newest_.end() && server.epoch < newest->second.epoch;
}

bool Election::superseded(const Contender& contender, std::span<const Contender> contenders) const {
  if (!contender.seen->server) return false;
  const ServerStatus& server = *contender.seen->server;
  if (!outdated(server)) return false;
  // With `role=primary` an operator overrules our memory, but not a server that answers.
  return contender.role != Role::primary ||
         std::ranges::any_of(contenders, [&](const Contender& other) {
           return other.seen->verdict.answering && other.seen->writable() &&
                  other.seen->server->cluster == server.cluster &&
                  other.seen->server->epoch > server.epoch;
         });
}

std::vector<std::size_t> Election::unheard(std::span<const Contender> contenders,
                                           const Contender& winner, TimePoint now) {
  if (std::string key = serverKey(winner); key != winning_) {
    winning_ = std::move(key);
    winningSince_ = now;
    confirmed_ = false;
  }
  std::vector<std::size_t> awaited;
  for (std::size_t i = 0; i < contenders.size() && !confirmed_; ++i) {
    const Observation& seen = *contenders[i].seen;
    const bool excused = seen.verdict.state == NodeState::starting
                             ? now >= contenders[i].addedAt + kStartingGrace
                             : seen.verdict.state == NodeState::down || seen.verdict.silent ||
                                   seen.checkedAt >= winningSince_;
    if (!excused && !sameServer(contenders[i], winner)) awaited.push_back(i);
  }
  confirmed_ = awaited.empty();
  return awaited;
}

}  // namespace hads::detail
