#include "drivers/postgresql/position.hpp"

#include <fmt/format.h>

#include <charconv>

#include "base/ascii.hpp"

namespace hads::detail::pg {
namespace {

constexpr std::uint64_t kLogPage = 8192;

/// A primary that flushes in the background stops at the end of a page, which may be inside a
/// record. Until the rest follows, which can take many seconds, no standby can replay that far.
bool waitsForRestOfRecord(const Position& standby, const Position& wanted) noexcept {
  return wanted.source == Position::Source::primary && wanted.lsn % kLogPage == 0 &&
         wanted.lsn - standby.lsn <= 2 * kLogPage;
}

Reach compareStandby(const Position& standby, const Position& wanted) noexcept {
  if (standby.lsn < wanted.lsn) {
    return waitsForRestOfRecord(standby, wanted) ? Reach::probablyReached : Reach::behind;
  }
  return standby.timeline == wanted.timeline ? Reach::reached : Reach::probablyReached;
}

/// Past a fork, the same LSN means different things on the two sides.
Reach comparePrimary(const Position& primary, const Position& wanted) noexcept {
  if (primary.timeline < wanted.timeline) return Reach::behind;
  if (primary.timeline == wanted.timeline) {
    // Standbys that are promoted unaware of each other choose the same number.
    if (primary.fork != 0 && wanted.fork != 0 && primary.fork != wanted.fork) return Reach::lost;
    return primary.lsn >= wanted.lsn ? Reach::reached : Reach::behind;
  }
  if (wanted.lsn > (primary.fork != 0 ? primary.fork : primary.lsn)) return Reach::lost;
  const bool forkedFromIt = primary.fork != 0 && primary.timeline == wanted.timeline + 1;
  return forkedFromIt ? Reach::reached : Reach::probablyReached;
}

}  // namespace

std::string Position::text() const {
  return fmt::format("{}-{:x}-{:x}-{:x}-{:x}", static_cast<char>(source), cluster, timeline, lsn,
                     fork);
}

std::optional<Position> Position::parse(std::string_view text) noexcept {
  const std::string_view source = ascii::takeUntil(text, '-');
  if (source != "p" && source != "s" && source != "c") return std::nullopt;
  Position position{.source = static_cast<Source>(source.front())};
  for (auto* field : {&position.cluster, &position.timeline, &position.lsn, &position.fork}) {
    const std::string_view digits = ascii::takeUntil(text, '-');
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), *field, 16);
    if (error != std::errc{} || end != digits.end()) return std::nullopt;
  }
  return text.empty() ? std::optional{position} : std::nullopt;
}

Reach compare(const Position& server, const Position& wanted) noexcept {
  if (server.cluster != wanted.cluster) return Reach::behind;
  return server.source == Position::Source::standby ? compareStandby(server, wanted)
                                                    : comparePrimary(server, wanted);
}

}  // namespace hads::detail::pg
