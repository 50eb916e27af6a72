// The part of `Wire` that sends and receives the data of a COPY.

#include <poll.h>

#include <utility>

#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

bool Wire::awaitCopy(Waiter& waiter) {
  if (ended_) return false;
  Result result = awaitResult(waiter);
  if (!result) lose("the server's replies are out of step");
  const ExecStatusType status = PQresultStatus(result.get());
  if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) {
    answered_ = true;
    return true;
  }
  keepRefusal(std::move(result));
  return false;
}

void Wire::sendCopyData(std::string_view data, Waiter& waiter) {
  // libpq's buffer would otherwise keep the size of the largest row.
  constexpr std::size_t kPiece = std::size_t{128} * 1024;
  while (!data.empty()) {
    const std::string_view piece = data.substr(0, kPiece);
    if (PQputCopyData(get(), piece.data(), static_cast<int>(piece.size())) != 1) loseLink();
    noteQueued(piece.size());
    flush(waiter);
    data.remove_prefix(piece.size());
  }
}

void Wire::endCopy(const char* failure, Waiter& waiter) {
  if (PQputCopyEnd(get(), failure) != 1) loseLink();
  flush(waiter);
}

Wire::CopyLine Wire::nextCopyLine(Waiter* waiter) {
  for (;;) {
    char* text = nullptr;
    const int size = PQgetCopyData(get(), &text, 1);
    if (size < -1) loseLink();
    if (size == -1) return {.ended = true};
    if (size > 0) {
      noteReceived(static_cast<std::size_t>(size));
      return {.text = std::unique_ptr<char, Freer>{text}, .size = static_cast<std::size_t>(size)};
    }
    if (waiter == nullptr) return {};
    receive(POLLIN, *waiter);
  }
}

}  // namespace hads::detail::pg
