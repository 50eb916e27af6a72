#include "drivers/postgresql/batch.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "drivers/postgresql/row_reader.hpp"
#include "drivers/postgresql/type_inquiry.hpp"

namespace hads::detail::pg {
namespace {

// A batch is sent in parts, so that libpq's buffers stay small.
constexpr std::size_t kRowsPerBatchPart = 256;
constexpr std::size_t kBytesPerBatchPart = std::size_t{256} * 1024;

class BatchPipeline {
 public:
  BatchPipeline(Backend& backend, const std::string& sql, const SqlTraits& traits)
      : backend_{backend}, wire_{backend.wire}, sql_{sql}, traits_{traits} {
    wire_.start(true);
    if (!backend.keeper.takeSequenceDiscard()) return;
    wire_.queue(kDiscardSequences);
    ++unsent_;
  }

  void queue(std::span<const Value> row, Waiter& waiter) {
    Bindings& bound = backend_.bindings;
    bound.assign(row);
    if (adapt(signature_, row, traits_) || !parsed_) {
      const Signature& types = settledTypes(waiter);
      wire_.queued(
          PQsendPrepare(wire_.get(), "", wire_.commented(sql_), bound.count(), types.data()));
      wire_.noteQueued(sql_.size());
      parsed_ = true;
      ++unsent_;
    }
    wire_.queued(PQsendQueryPrepared(wire_.get(), "", bound.count(), bound.values(),
                                     bound.lengths(), bound.formats(), 0));
    wire_.noteQueued(bound.size());
    ++unsent_;
  }

  /// The server works on this part while the replies to the last are read and the next is made.
  void sendPart(Waiter& waiter) {
    wire_.sendPart(waiter);
    read(std::exchange(unread_, std::exchange(unsent_, 0)), waiter);
  }

  std::uint64_t finish(Waiter& waiter) {
    backend_.bindings.trim();
    wire_.send(waiter);
    read(unread_ + unsent_, waiter);
    wire_.finishOrThrow(waiter);
    return affected_;
  }

 private:
  const Signature& settledTypes(Waiter& waiter) {
    if (std::ranges::none_of(signature_, isUnsettled)) return signature_;
    const auto [entry, isNew] = settled_.try_emplace(signature_, signature_);
    if (isNew) settleTypes(wire_, sql_, traits_, entry->second, waiter);
    return entry->second;
  }

  void read(std::size_t commands, Waiter& waiter) {
    // Replies pile up in libpq's buffer while it is sending.
    std::size_t bytes = 0;
    for (; commands > 0; --commands) {
      while (const Result result = wire_.next(waiter)) {
        affected_ += affectedBy(result.get());
        bytes += sizeOfRows(result.get());
        backend_.observe(result.get(), sql_);
      }
    }
    wire_.noteReceived(bytes);
  }

  Backend& backend_;
  Wire& wire_;
  const std::string& sql_;
  const SqlTraits& traits_;
  Signature signature_;
  std::map<Signature, Signature> settled_;
  bool parsed_ = false;
  /// Counts of commands: those only queued, and those sent whose replies have not been read.
  std::size_t unsent_ = 0;
  std::size_t unread_ = 0;
  std::uint64_t affected_ = 0;
};

}  // namespace

std::uint64_t runBatch(Backend& backend, const std::string& sql, const SqlTraits& traits,
                       std::span<const Value> parameters, std::size_t rows, Waiter& waiter) {
  if (rows == 0) return 0;
  const std::size_t width = parameters.size() / rows;
  const auto rowAt = [&](std::size_t row) { return parameters.subspan(row * width, width); };
  for (std::size_t row = 0; row < rows; ++row) requireBindable(rowAt(row));

  BatchPipeline pipeline{backend, sql, traits};
  std::size_t row = 0;
  while (row < rows && !backend.wire.refused()) {
    pipeline.queue(rowAt(row++), waiter);
    if (row % kRowsPerBatchPart != 0 && backend.wire.queuedBytes() < kBytesPerBatchPart) continue;
    pipeline.sendPart(waiter);
    if (!waiter.keepGoing()) break;
  }
  const std::uint64_t affected = pipeline.finish(waiter);
  if (row < rows) throw SqlError{"the batch was stopped", SqlErrorKind::interrupted};
  return affected;
}

}  // namespace hads::detail::pg
