#include "session/batch_loader.hpp"

#include <utility>

#include "endpoint/row_error.hpp"

namespace hads::detail {

bool BatchLoader::add(std::span<const Value> row) {
  // Large enough that the few round trips of each batch on MySQL and MariaDB are cheap.
  constexpr std::size_t kBytesPerBatch = std::size_t{512} * 1024;
  Cells& cells = cells_ ? *cells_ : cells_.emplace();
  for (const Value& value : row) {
    cells.add(value);
    bytes_ += sizeof value + (value.hasText() ? value.asText().size() : 0);
  }
  ++rows_;
  return bytes_ >= kBytesPerBatch;
}

void BatchLoader::send(Waiter& waiter) {
  if (!cells_) return;
  values_.resize(cells_->size());
  for (std::size_t i = 0; i < values_.size(); ++i) values_[i] = (*cells_)[i];
  try {
    stored_ += insert_.executeBatch(values_, rows_, waiter);
  } catch (const SqlError& error) {
    if (const auto row = error.details().row) throw atRow(error, sent_ + *row);
    throw;
  }
  sent_ += std::exchange(rows_, 0);
  bytes_ = 0;
  cells_.reset();
}

std::uint64_t BatchLoader::finish(Waiter& waiter) {
  send(waiter);
  return stored_;
}

}  // namespace hads::detail
