#include "drivers/sqlite/file_watch.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <string_view>

namespace hads::detail::sqlite {
namespace {

constexpr std::string_view kMagic{"SQLite format 3\0", 16};
constexpr int kSmallestPage = 512;
constexpr const char* kEmptied = "is empty or cut short";

/// The first byte of a b-tree page is its kind. Other pages hold the tails of long values.
bool isTreePage(const void* page) noexcept {
  const unsigned char kind = *static_cast<const unsigned char*>(page);
  return kind == 2 || kind == 5 || kind == 10 || kind == 13;
}

}  // namespace

void FileWatch::attach(sqlite3* connection, const std::string& path, bool mayBeEmpty) {
  const char* const resolved = sqlite3_db_filename(connection, "main");
  id_ = idOf(resolved);
  if (path != resolved) linkedPath_ = path;
  connection_ = connection;
  hasContent_ = !mayBeEmpty;
  sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file_));
  real_ = file_->pMethods;
  static_cast<sqlite3_io_methods&>(*this) = *real_;
  xRead = read;
  xFileSize = size;
  file_->pMethods = this;
}

std::optional<FileWatch::FileId> FileWatch::idOf(const char* path) noexcept {
  struct stat status{};
  if (stat(path, &status) != 0) return std::nullopt;
  return FileId{status.st_dev, status.st_ino};
}

std::string FileWatch::identity() const {
  return id_ ? fmt::format("sqlite:{}:{}", id_->first, id_->second) : "";
}

FileWatch& FileWatch::of(sqlite3_file* file) noexcept {
  return *static_cast<FileWatch*>(const_cast<sqlite3_io_methods*>(file->pMethods));
}

bool FileWatch::writing() const noexcept {
  return sqlite3_txn_state(connection_, "main") == SQLITE_TXN_WRITE;
}

int FileWatch::read(sqlite3_file* file, void* buffer, int amount, sqlite3_int64 offset) noexcept {
  FileWatch& self = of(file);
  const int code = self.real_->xRead(file, buffer, amount, offset);
  if (code == SQLITE_IOERR_SHORT_READ && self.hasContent_ && !self.writing()) {
    self.damage_ = kEmptied;
    return SQLITE_IOERR_READ;
  }
  if (code == SQLITE_OK && amount >= kSmallestPage && offset > 0 && !isTreePage(buffer)) {
    self.readBlindly_ = true;
  }
  return code;
}

int FileWatch::size(sqlite3_file* file, sqlite3_int64* bytes) noexcept {
  FileWatch& self = of(file);
  const int code = self.real_->xFileSize(file, bytes);
  if (code != SQLITE_OK || (*bytes > 0) == self.hasContent_ || self.writing()) return code;
  if (*bytes > 0) {
    self.hasContent_ = true;
    return code;
  }
  self.damage_ = kEmptied;
  return SQLITE_IOERR_FSTAT;
}

const char* FileWatch::inspect() noexcept {
  readBlindly_ = false;
  if (damage_ != nullptr) return damage_;
  int moved = 0;
  real_->xFileControl(file_, SQLITE_FCNTL_HAS_MOVED, &moved);
  if (moved != 0) return damage_ = "has been deleted or replaced";
  if (!linkedPath_.empty() && idOf(linkedPath_.c_str()) != id_) {
    return damage_ = "has been replaced: a symbolic link in its path has changed";
  }
  if (!hasContent_) return nullptr;

  std::array<char, kMagic.size()> start{};
  const int code = real_->xRead(file_, start.data(), start.size(), 0);
  if (code == SQLITE_IOERR_SHORT_READ) return damage_ = kEmptied;
  if (code != SQLITE_OK) return damage_ = "cannot be read";
  if (std::string_view{start.data(), start.size()} != kMagic) damage_ = "is not an SQLite database";
  return damage_;
}

}  // namespace hads::detail::sqlite
