#include "roster.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace hads::detail::zookeeper {

void Roster::put(const std::string& znode, NodeConfig node, Properties fields, std::int64_t owner) {
  Entry& entry = entries_[znode];
  if (entry.owner != owner) entry.graceEnd = {};  // Its register has come back.
  entry.changed = entry.changed || entry.node != node;
  entry.node = std::move(node);
  entry.fields = std::move(fields);
  entry.owner = owner;
  entry.presence = Presence::listed;
}

bool Roster::keep(const std::string& znode) {
  const auto found = entries_.find(znode);
  if (found == entries_.end()) return false;
  found->second.presence = Presence::listed;
  return true;
}

void Roster::vanish(const std::string& znode, TimePoint now) {
  const auto found = entries_.find(znode);
  if (found == entries_.end() || found->second.presence != Presence::listed) return;
  found->second.presence = Presence::settling;
  found->second.checkAt = now + kAnswerInterval;
  // A node that only the cache knows gets the shortest time, since the first list waits for it.
  const Duration wait = found->second.owner == kUnknownOwner ? kSettleTime : settleTime_;
  settleBy_ = std::min(settleBy_, now + 10 * wait);
  settleAt_ = std::min(settleBy_, now + wait);
}

void Roster::withdraw(const std::string& znode) {
  const auto found = entries_.find(znode);
  if (found == entries_.end()) return;
  found->second.presence = Presence::absent;
  found->second.graceEnd = {};
}

void Roster::outageEnded(TimePoint graceEnd, bool wiped) {
  for (auto& [znode, entry] : entries_)
    if (wiped || entry.owner != kPersistent) entry.graceEnd = graceEnd;
}

TimePoint Roster::review(TimePoint now, Duration grace, const Answers& answers) {
  if (now >= settleAt_) settle(after(now, grace));

  TimePoint due = settleAt_;
  std::vector<std::string> leaving;
  for (auto& [znode, entry] : entries_) {
    if (entry.presence != Presence::absent) continue;
    if (inGrace(entry, now, answers))
      due = std::min({due, entry.checkAt, entry.graceEnd});
    else
      leaving.push_back(znode);
  }
  if (allowsEmpty_ || leaving.size() < entries_.size())
    for (const std::string& znode : leaving) remove(znode);
  return due;
}

/// Several sessions that end together, and take most of the list with them, point to an outage that
/// this client did not notice: its session may be longer than theirs, or its network another.
void Roster::settle(TimePoint graceEnd) {
  std::vector<Entry*> ephemeral;
  std::set<std::int64_t> sessions;
  for (auto& [znode, entry] : entries_) {
    if (entry.presence != Presence::settling) continue;
    entry.presence = Presence::absent;
    if (entry.owner == kPersistent) continue;
    ephemeral.push_back(&entry);
    sessions.insert(entry.owner);
  }
  if (sessions.size() > 1 && 2 * ephemeral.size() > entries_.size())
    for (Entry* entry : ephemeral) entry->graceEnd = graceEnd;
  settleAt_ = settleBy_ = kNever;
}

bool Roster::inGrace(Entry& entry, TimePoint now, const Answers& answers) {
  if (now >= entry.graceEnd) return false;
  if (now < entry.checkAt) return true;
  if (!answers(entry.node.name)) return false;
  entry.checkAt = now + kAnswerInterval;
  return true;
}

void Roster::remove(const std::string& znode) {
  auto gone = entries_.extract(znode);
  if (gone.mapped().published)
    removals_.push_back({NodeEvent::Kind::removed, std::move(gone.mapped().node)});
}

std::vector<NodeEvent> Roster::takeEvents() {
  std::vector<NodeEvent> events = std::exchange(removals_, {});
  for (auto& [znode, entry] : entries_) {
    if (!std::exchange(entry.changed, false)) continue;
    const bool known = std::exchange(entry.published, true);
    events.push_back({known ? NodeEvent::Kind::changed : NodeEvent::Kind::added, entry.node});
  }
  return events;
}

bool Roster::deserted() const {
  return std::ranges::all_of(
      entries_, [](const auto& each) { return each.second.presence == Presence::absent; });
}

FieldsByZnode Roster::fields() const {
  FieldsByZnode all;
  for (const auto& [znode, entry] : entries_) all.emplace(znode, entry.fields);
  return all;
}

}  // namespace hads::detail::zookeeper
