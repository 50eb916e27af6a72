#pragma once

#include <sqlite3.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>

namespace hads::detail::sqlite {

/// Notices that a connection's file has been deleted, replaced, cut short or overwritten, or that a
/// symbolic link in its path now leads elsewhere.
///
/// SQLite takes an emptied file for a new database, and what is missing from a short one for
/// zeros. Looking at the file afterwards would miss one that has been restored meanwhile, so this
/// sits between SQLite and the file's own methods, and fails such a read as it happens. It never
/// opens the file: closing a second descriptor would drop the locks of the whole process.
///
/// It must outlive the connection.
class FileWatch : private sqlite3_io_methods {
 public:
  FileWatch() noexcept : sqlite3_io_methods{} {}
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;

  /// `path` is the one that was opened. With `mayBeEmpty`, an empty file is sound until it has been
  /// seen with content.
  void attach(sqlite3* connection, const std::string& path, bool mayBeEmpty);
  /// Names the file by its device and inode. Empty if they are unknown.
  std::string identity() const;

  /// What is known to have happened to the file; null while it seems sound.
  const char* damage() const noexcept { return damage_; }
  /// Looks at the file, with two or three system calls, and gives `damage()`.
  const char* inspect() noexcept;
  /// Whether a page whose content SQLite cannot check has been read since the last `inspect`.
  bool readBlindly() const noexcept { return readBlindly_; }

 private:
  using FileId = std::pair<dev_t, ino_t>;

  static std::optional<FileId> idOf(const char* path) noexcept;
  static FileWatch& of(sqlite3_file* file) noexcept;
  static int read(sqlite3_file* file, void* buffer, int amount, sqlite3_int64 offset) noexcept;
  static int size(sqlite3_file* file, sqlite3_int64* bytes) noexcept;

  /// While a connection writes, the file may rightly be shorter than SQLite takes it to be.
  bool writing() const noexcept;

  sqlite3* connection_ = nullptr;
  sqlite3_file* file_ = nullptr;
  const sqlite3_io_methods* real_ = nullptr;
  std::optional<FileId> id_;
  /// The path as given, if it leads through a link. SQLite watches only the path that it led to.
  std::string linkedPath_;
  const char* damage_ = nullptr;
  bool hasContent_ = false;
  bool readBlindly_ = false;
};

}  // namespace hads::detail::sqlite
