#include "drivers/postgresql/session_watch.hpp"

#include "drivers/postgresql/sql_traits.hpp"

namespace hads::detail::pg {

void SessionWatch::restart() {
  for (std::size_t i = 0; i < kReported.size(); ++i) unchanged_[i] = wire_.reported(kReported[i]);
  commandChanged_ = false;
  unchangedAfter_ = wire_.exchanges();
}

void SessionWatch::observe(std::string_view tag, std::string_view sql) noexcept {
  // The tags do not tell SET LOCAL from SET, nor a cursor WITH HOLD from one that ends with its
  // transaction. Where the text leaves that open, the session layer's scanner decides.
  if (tag == "SET") {
    commandChanged_ |= !mentions(sql, "local") && !mentions(sql, "transaction");
  } else if (tag == "DECLARE CURSOR") {
    commandChanged_ |= mentions(sql, "hold");
  } else {
    commandChanged_ |= tag == "RESET" || tag == "PREPARE" || tag == "LISTEN" || tag == "LOAD" ||
                       tag == "DISCARD ALL";
  }
}

bool SessionWatch::changed(bool refusingWrites) const noexcept {
  if (commandChanged_) return true;
  // Inside a transaction a new value may be SET LOCAL, which the rollback will undo.
  if (unchangedAfter_ == wire_.exchanges() || wire_.transactionState() != TransactionState::idle) {
    return false;
  }
  for (std::size_t i = 0; i < kReported.size(); ++i) {
    const bool ours = refusingWrites && kReported[i] == kReadOnly;
    if (!ours && wire_.reported(kReported[i]) != unchanged_[i]) return true;
  }
  unchangedAfter_ = wire_.exchanges();
  return false;
}

}  // namespace hads::detail::pg
