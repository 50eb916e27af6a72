#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/unique_number.hpp"
#include "cluster/ranking.hpp"
#include "platform/random.hpp"
#include "pool/slot_table.hpp"

namespace hads::detail {

/// The nodes that may serve one kind of borrow. It points into a snapshot.
struct Route {
  struct Entry {
    SlotView slots;
    /// Walker's alias method, which picks by weight in constant time: a draw that lands here
    /// stays if a second one is below `keep`, and goes to `alias` if not.
    std::uint32_t keep = UINT32_MAX;
    std::uint32_t alias = 0;
    Pool* pool = nullptr;
    const Listing* listing = nullptr;
  };

  std::span<const Entry> entries;
  /// The rank that they all have.
  Rank rank{};
  /// Some of them may lack a write.
  bool mayLag = false;

  /// Its nodes answer probes, rather than being the last resort.
  bool answering() const noexcept { return rank.health < Rank::silent; }
  /// And nothing says that they may be stale.
  bool trusted() const noexcept { return rank.health < Rank::doubted; }
};

/// One thread's part in choosing among one data source's nodes.
struct SelectorState {
  std::uint64_t random = 0;
  /// The draw for the next pick, made one ahead so that no borrow waits for its multiplications.
  std::uint64_t drawn = 0;
  std::array<std::uint64_t, 4> memory{};
  std::array<std::uint32_t, 16> hints{};

  /// A state whose draws differ from every other's.
  static SelectorState seeded() noexcept {
    SelectorState state{.random = quickRandom()};
    state.drawn = state.draw();
    return state;
  }

  /// Where this thread last found an idle slot at that place of a route. Busy pools have theirs at
  /// different indexes, so one hint for all would mostly miss.
  std::uint32_t& hint(std::size_t place) noexcept { return hints[place % hints.size()]; }

  std::uint64_t draw() noexcept { return drawFrom(random); }
};

}  // namespace hads::detail
