// The part of `Marks` that finds out what has become of the writes after a failover.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "cluster/marks.hpp"
#include "runtime/runtime.hpp"

namespace hads::detail {
namespace {

/// A member of a group receives what it lacks within this time, or never.
constexpr Duration kLongestCatchUp = std::chrono::seconds{30};

std::string describeLoss(const std::vector<std::source_location>& lost) {
  constexpr std::size_t kMostLines = 10;
  std::map<std::string, std::size_t> counts;
  for (const std::source_location& where : lost)
    ++counts[fmt::format("{}:{}", where.file_name(), where.line())];
  std::vector<std::pair<std::string, std::size_t>> lines{counts.begin(), counts.end()};
  std::ranges::sort(lines, [](const auto& one, const auto& other) {
    return std::tie(other.second, one.first) < std::tie(one.second, other.first);
  });
  std::string text = fmt::format("a failover lost {} acknowledged {}, which this primary lacks",
                                 lost.size(), lost.size() == 1 ? "write" : "writes");
  for (std::size_t i = 0; i < std::min(lines.size(), kMostLines); ++i)
    text += fmt::format("{} {} from {}", i == 0 ? ":" : ",", lines[i].second, lines[i].first);
  if (lines.size() > kMostLines)
    text += fmt::format(", and some from {} more lines", lines.size() - kMostLines);
  return text;
}

}  // namespace

std::vector<std::source_location> Marks::lostAmong(const std::vector<Mark>& marks,
                                                   const Evidence& primary) {
  const std::string& position = primary.server.position;
  std::vector<std::source_location> lost;
  bool lacks = false;
  bool isProven = false;
  TimePoint firstLacking = kNever;
  for (const Mark& mark : marks) {
    // A write without a position shares the fate of the one before it.
    if (mark.positions && !position.empty()) {
      lacks = std::ranges::any_of(*mark.positions, [&](const std::string& wanted) {
        return primary.driver.compare(position, wanted) >= Reach::behind;
      });
      if (lacks) firstLacking = std::min(firstLacking, mark.placedAt);
    }
    if (!lacks || mark.term == 0 || !mark.acknowledged) continue;
    lost.push_back(*mark.acknowledged);
    isProven = isProven || firstLacking <= mark.sentAt;
  }
  if (!isProven) lost.clear();
  return lost;
}

/// A mark of an earlier term loses its position whether its write has survived or not, since a
/// replica of the new primary may be unable to show that it has passed a place in the old log.
void Marks::judgeWrites(const Evidence& primary, const std::string& name, std::uint64_t term) {
  std::unique_lock lock{mutex_};
  const Circumstances judgedIn = circumstances_;
  if (judgedIn.term != term) return;
  std::vector<Mark> doubtful;
  for (auto mark = firstAfter(marks_, judged_); mark != marks_.end(); ++mark) {
    const bool settled = judgedIn.losesWrites ? mark->at < primary.askedAt
                                              : mark->at < primary.askedAt - kLongestCatchUp;
    if (!settled) break;
    judged_ = mark->ticket;
    if (mark->term != judgedIn.term || !judgedIn.losesWrites) doubtful.push_back(*mark);
  }
  if (doubtful.empty()) return;
  lock.unlock();

  // Beside other primaries, what this one lacks may be safe with one of them.
  const bool counts = judgedIn.losesWrites || !primary.server.syncGroup.empty();
  const auto lost = counts ? lostAmong(doubtful, primary) : std::vector<std::source_location>{};

  lock.lock();
  for (const Mark& judged : doubtful) {
    const auto mark = firstAfter(marks_, judged.ticket - 1);
    if (mark == marks_.end() || mark->ticket != judged.ticket) continue;
    mark->positions = nullptr;
    mark->acknowledged.reset();
  }
  cuts_.clear();
  lock.unlock();
  if (judgedIn.hasCopies) readIndex_.askSoon();
  if (lost.empty()) return;
  freshness_->lostWrites += lost.size();
  runtime_->raise(Severity::error, EventKind::writesLost, name, describeLoss(lost));
}

}  // namespace hads::detail
