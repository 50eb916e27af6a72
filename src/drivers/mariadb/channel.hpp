#pragma once

#include <mysql.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "drivers/mariadb/call_variables.hpp"
#include "drivers/mariadb/dial.hpp"
#include "drivers/mariadb/errors.hpp"
#include "drivers/mariadb/internals.hpp"
#include "drivers/mariadb/io_scope.hpp"
#include "drivers/mariadb/row_format.hpp"
#include "drivers/mariadb/session_mode.hpp"
#include "platform/clock.hpp"
#include "platform/descriptor.hpp"

namespace hads::detail::mariadb {

/// The library does not read while it writes, and a server that is blocked in writing stops
/// reading. So no more is sent ahead than any socket's buffer holds.
inline constexpr std::size_t kMostBytesAhead = 8192;

/// The setting is a number or a word, depending on the version.
inline constexpr std::string_view kServerIsReadOnly =
    "(CONCAT(@@global.read_only) NOT IN ('0', 'OFF'))";

/// Which of the server's reports of a changed session count.
enum class Tracking {
  /// None: the statement is the driver's own.
  off,
  on,
  /// A write that returns rows. Behind rows, a report has no details and may stand for a GTID.
  returningWrite,
};

/// What the answers to a borrower's statements have shown.
struct Answers {
  /// The first of the keys that were reported, and the number of all.
  std::array<std::uint64_t, 32> keys{};
  std::size_t keyCount = 0;
  /// There was a warning or an error.
  bool warned = false;
  /// Of the last statement or script.
  bool hadRows = false;
};

/// A logged-in connection, and what is known of its state without asking. Whatever may talk to the
/// server needs a `Call` around it.
class Channel {
 public:
  /// One call of the driver. Throws `ConnectionLost` if the channel is broken.
  class Call {
   public:
    Call(Channel& channel, Waiter& waiter);

   private:
    IoScope scope_;
  };

  Channel(Handle handle, ZeroDates zeroDates);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  /// That of the present `Call`.
  Waiter& waiter() const noexcept { return *waiter_; }
  MYSQL* handle() const noexcept { return handle_.get(); }
  Flavour flavour() const noexcept { return flavour_; }
  /// Corrects what the greeting suggested: proxies and `--version` greet with any version.
  void setFlavour(Flavour flavour, std::string_view readOnlyVariable) noexcept {
    flavour_ = flavour;
    mode_.readOnlyVariable = readOnlyVariable;
  }
  /// The server is set up as a member of a Galera cluster or of a replication group.
  void setInSyncGroup(bool member) noexcept { inSyncGroup_ = member; }
  bool mayBeGalera() const noexcept { return inSyncGroup_ && flavour_ == Flavour::mariadb; }
  ZeroDates zeroDates() const noexcept { return zeroDates_; }
  /// Stays open when the library closes its own descriptor.
  int socket() const noexcept { return socket_.get(); }
  bool broken() const noexcept { return broken_; }
  /// Whether the current call has sent nothing that could commit.
  bool sentNoWork() const noexcept { return !sentWork_; }
  bool backslashEscapes() const noexcept {
    return !internals::hasStatus(handle(), SERVER_STATUS_NO_BACKSLASH_ESCAPES);
  }
  TransactionState transactionState() const noexcept;
  bool inTransaction() const noexcept;
  bool inReadOnlyTransaction() const noexcept {
    return internals::hasStatus(handle(), SERVER_STATUS_IN_TRANS_READONLY);
  }
  /// While this stays the same, an open transaction keeps its locks on tables. Never zero.
  std::uint64_t lockEpoch() const noexcept { return lockEpoch_; }
  void noteLocksMayGo() noexcept { ++lockEpoch_; }
  /// Whether each statement is a transaction of its own, so that an error changes no state.
  bool autocommits() const noexcept {
    return !inTransaction() && internals::hasStatus(handle(), SERVER_STATUS_AUTOCOMMIT);
  }

  bool sessionChanged() const noexcept { return changes_ != forgottenChanges_; }
  void noteChange() noexcept { ++changes_; }
  void forgetChanges() noexcept { forgottenChanges_ = changes_; }
  /// These only grow. The second counts the changes that the server itself has reported.
  std::uint64_t changes() const noexcept { return changes_; }
  std::uint64_t reports() const noexcept { return reports_; }
  /// Looks for a report of a changed session in the count, or behind the rows, just read.
  void trackCount(Tracking tracking);
  void trackRows(Tracking tracking) noexcept;

  Answers& answers() noexcept { return answers_; }

  /// Whether the server is known to report, with each count, what the transaction has written to.
  bool tracksTransactions() const noexcept { return tracksTransactions_; }
  /// Whether a transaction has written to a table that no rollback restores.
  bool storedForGood() const noexcept { return storedForGood_; }
  void noteStoredForGood() noexcept { storedForGood_ = true; }
  void forgetStoredForGood() noexcept { storedForGood_ = false; }
  /// Finds that out for the open transaction, where no count has told.
  void askIfStoredForGood();

  /// The session's `time_zone`. Empty for UTC.
  const std::string& timeZone() const noexcept { return timeZone_; }
  void setTimeZone(std::string_view name);

  /// Runs statements of the driver's own, and returns their result sets.
  std::vector<ResultSet> command(std::string_view sql);

  /// Queries of the driver's own that the server may refuse. `take` then gets null.
  struct Question {
    std::string sql;
    std::function<void(const std::vector<ResultSet>*)> take;
  };
  /// With `alongside`, it goes ahead of the next request of this `Call`, in the same round trip.
  void ask(Question question, bool alongside);
  bool questionIsPending() const noexcept { return question_.has_value(); }

  // A user's statement goes through these, in this order.

  /// Throws if a request of that size is too large.
  void checkSize(std::size_t size) const;
  /// Applies `refuseWrites` and `beginWithNextStatement`, and waits for that.
  void applyChanges();
  /// The same, unless they can safely go in one round trip with the next statement.
  void applyUnguardedChanges() {
    if (!pipelines_ || !mode_.guardsAgainstCommit()) applyChanges();
  }
  void sendText(std::string_view sql);
  /// Reads the whole answer to a text.
  std::vector<ResultSet> readSets(std::string_view sql, Tracking tracking);
  /// Sends the bound parameters, and leaves the answer to a `Reply`. Changes that have not been
  /// applied go in the same round trip where that is safe, so the statement must not be one that
  /// commits by itself, as DDL does.
  void sendPrepared(MYSQL_STMT* statement);
  /// The library writes each request by itself. Corked, they leave as one packet at the next
  /// `awaitAnswer`, and wake the server once. On a Unix socket this does nothing.
  void cork(bool on) noexcept;
  /// Reads the answers to what the channel has sent ahead of a statement.
  void awaitAnswer() {
    if (corked_) readAhead();
    if (awaited_ == sent_) return;
    ++awaited_;
    if (!assignsAhead_.empty() && assignsAhead_.front() == awaited_) [[unlikely]]
      readAssignment();
  }
  /// While on, an error is not followed by a question about the transaction. Its sender ends that.
  void setIgnoresStatus(bool on) noexcept { ignoresStatus_ = on; }
  /// The number of further statements whose answers follow the one that is being read.
  void setAnswersBehind(std::size_t count) noexcept { answersBehind_ = count; }
  /// Notes that the answer to a statement is on its way, or has been read to its end.
  void setAnswering(bool answering) noexcept { answering_ = answering; }

  /// Throws the last error, after finding out what it did to the transaction and the link.
  [[noreturn]] void fail(std::string_view sql);
  /// Throws the error of a statement that did not get to run.
  [[noreturn]] void fail(MYSQL_STMT* statement);
  /// Throws what the server would to a user whom `read_only` binds.
  [[noreturn]] void failAsReadOnly();
  /// Marks the channel as broken, and throws `ConnectionLost`.
  [[noreturn]] void failLink(const std::string& cause);
  void markBroken() noexcept { broken_ = true; }
  /// Lets the waiter apply its limits while rows arrive so fast that nothing waits.
  void consultWaiter();

  /// If it is `shared` and must refuse writes, the transaction must be read-only.
  void begin(std::string_view sql);
  void beginWithNextStatement(std::string sql) noexcept { pendingBegin_ = std::move(sql); }
  /// Forgets that BEGIN. Empty if it has been applied.
  std::string takePendingBegin() noexcept { return std::exchange(pendingBegin_, {}); }
  bool beginIsPending() const noexcept { return !pendingBegin_.empty(); }
  /// With `checksReadOnly`, it commits no writes on a read-only server, whoever the user is.
  void commit(bool checksReadOnly);
  void rollback();
  /// The GTID that the last command's commit was given, if the server has told it.
  const std::string& committed() const noexcept { return committed_; }

  /// These take effect with the next statement or transaction.
  CallVariables& variables() noexcept { return variables_; }
  void refuseWrites(bool on) noexcept { wantsRefusal_ = on; }
  bool refusesWrites() const noexcept { return wantsRefusal_; }
  /// A second reason to refuse writes.
  void setServerReadOnly(bool readOnly) noexcept { serverReadOnly_ = readOnly; }
  bool serverIsReadOnly() const noexcept { return serverReadOnly_; }
  bool mustRefuseWrites() const noexcept { return wantsRefusal_ || serverReadOnly_; }
  /// A proxy may give the session to other clients. So where it can, the channel refuses writes by
  /// a read-only transaction. Where it sets the session instead, that counts as a change.
  void setShared(bool shared) noexcept { shared_ = shared; }
  bool shared() const noexcept { return shared_; }
  /// Says whether the next statement of this `Call` is one that cannot end a transaction.
  void setStaysInTransaction(bool stays) noexcept { staysInTransaction_ = stays; }
  /// Whether the session, as it is now, lets a statement that writes be prepared.
  bool preparesWrites() const noexcept { return mode_.is({false, true}); }
  /// Other code may have changed them, so the next statement sets them again.
  void forgetSessionMode() noexcept { mode_.forget(); }
  void setReadOnlyByDefault(bool readOnly) noexcept { mode_.readOnlyByDefault = readOnly; }
  std::string_view readOnlyVariable() const noexcept { return mode_.readOnlyVariable; }
  /// Whether a request may be sent before the last one has been answered.
  bool pipelines() const noexcept { return pipelines_; }
  void setPipelines(bool pipelines) noexcept { pipelines_ = pipelines; }
  std::size_t packetLimit() const noexcept { return packetLimit_; }
  void setPacketLimit(std::size_t bytes) noexcept { packetLimit_ = bytes; }

  /// A new handle, which is valid until `release`, or until `generation` changes.
  MYSQL_STMT* newStatement();
  void release(MYSQL_STMT* statement) noexcept;
  void releaseAll() noexcept;
  std::uint64_t generation() const noexcept { return generation_; }
  /// Gives the session the server's defaults, but for its database and role.
  void resetSession();

 private:
  SessionMode::Settings wantedMode() const noexcept;
  bool changesMode() const noexcept { return !pendingBegin_.empty() || !mode_.is(wantedMode()); }
  bool hasChanges() const noexcept { return variables_.isDue() || changesMode(); }
  std::string takeAssignment();
  void runSetUp(const std::string& sql, bool assigns);
  void readAssignment();
  void sendQuestion();
  void readAhead();
  void readQuestion(const Question& question);
  bool tryToRefreshStatus(bool readsWarnings);
  void execute(MYSQL_STMT* statement);
  ServerError takeError(const char* libraryMessage, unsigned libraryCode);
  void noteSent() noexcept;
  bool mayHaveReachedGroup(const ServerError& error) const noexcept;
  void refreshStatus(const ServerError& error);
  [[noreturn]] void raise(const ServerError& error) const;
  void closeReleased() noexcept;
  std::optional<std::string_view> tracked(enum_session_state_type tracker) const;
  std::optional<std::string_view> trackedVariable(std::string_view name) const;

  Handle handle_;
  Descriptor socket_;
  Flavour flavour_;
  ZeroDates zeroDates_;
  bool tls_;
  bool inSyncGroup_ = false;
  Waiter* waiter_ = nullptr;
  std::size_t packetLimit_ = SIZE_MAX;

  std::uint64_t lockEpoch_ = 1;
  /// Kept only in a synchronous group.
  TimePoint sentAt_;
  std::uint64_t changes_ = 0;
  std::uint64_t forgottenChanges_ = 0;
  std::uint64_t reports_ = 0;
  std::string timeZone_;
  Answers answers_;
  std::string committed_;
  bool broken_ = false;
  bool answering_ = false;
  bool sentWork_ = false;
  bool tracksTransactions_ = false;
  bool storedForGood_ = false;
  /// The server has rolled back a transaction that its user takes to be open.
  bool rolledBack_ = false;

  bool wantsRefusal_ = false;
  bool serverReadOnly_ = false;
  bool shared_ = false;
  bool staysInTransaction_ = false;
  SessionMode mode_;
  CallVariables variables_;
  std::string pendingBegin_;
  std::size_t answersBehind_ = 0;
  std::optional<Question> question_;
  /// What has been sent ahead of a statement, and is not answered yet.
  std::optional<Question> sentQuestion_;
  std::optional<SessionMode::Settings> sentMode_;
  /// The prepared statements that have been sent and awaited, and those with a SET ahead of them.
  std::uint64_t sent_ = 0;
  std::uint64_t awaited_ = 0;
  std::deque<std::uint64_t> assignsAhead_;
  bool pipelines_ = false;
  bool ignoresStatus_ = false;
  bool corked_ = false;

  std::unordered_set<MYSQL_STMT*> statements_;
  /// The released ones. They are closed as soon as no answer is being read.
  std::vector<MYSQL_STMT*> released_;
  std::uint64_t generation_ = 0;
};

}  // namespace hads::detail::mariadb
