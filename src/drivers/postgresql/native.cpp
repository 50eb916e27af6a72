#include "drivers/postgresql/native.hpp"

#include "drivers/postgresql/statement.hpp"

namespace hads::detail::pg {

void NativeSupport::prepareHandle(Waiter& waiter) {
  Backend& backend = nativeBackend_;
  if (backend.hasLastingChanges()) Query{backend, "", false}.run({}, waiter);
  if (backend.transactionState() != TransactionState::idle) return;
  if (backend.baseline().perTransaction &&
      !(backend.localSettings().empty() && backend.settings.empty())) {
    throw UsageError{
        "behind a pooler, read-only mode and settings last for one transaction: begin "
        "one before withNativeHandle"};
  }
  if (const char* const end = backend.keeper.endHold()) backend.wire.run(end, waiter);
  if (!backend.settings.empty()) backend.wire.run(backend.settingsForSession(), waiter);
}

void NativeSupport::lendHandle(const std::function<void(void*)>& use, Waiter& /*waiter*/) {
  PGconn* const handle = nativeBackend_.wire.get();
  nativeBackend_.keeper.lentHandle = true;
  lentPid_ = PQbackendPID(handle);
  PQsetnonblocking(handle, 0);
  const PGVerbosity verbosity = PQsetErrorVerbosity(handle, PQERRORS_DEFAULT);
  use(handle);
  PQsetErrorVerbosity(handle, verbosity);
  nativeBackend_.wire.receiveNotices();
}

bool NativeSupport::takeHandleBack(Waiter& waiter) {
  Backend& backend = nativeBackend_;
  PGconn* const handle = backend.wire.get();
  if (PQstatus(handle) != CONNECTION_OK) backend.wire.loseLink();
  if (PQbackendPID(handle) != lentPid_ || PQtransactionStatus(handle) == PQTRANS_ACTIVE ||
      PQpipelineStatus(handle) != PQ_PIPELINE_OFF || PQsetnonblocking(handle, 1) != 0) {
    return false;
  }
  backend.wire.run("", waiter);
  backend.plans.distrustAll();
  backend.mayRoundFloats = true;
  return true;
}

}  // namespace hads::detail::pg
