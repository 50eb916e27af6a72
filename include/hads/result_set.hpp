#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "hads/conversion.hpp"
#include "hads/detail/record.hpp"
#include "hads/export.hpp"
#include "hads/value.hpp"

namespace hads {

struct Column {
  std::string name;
  /// `Type::null` where the database does not say.
  Type type = Type::null;
  /// The database's own name for the type.
  std::string typeName;
};

/// The columns of a result, indexed by name. Immutable, so a driver builds it once per statement.
class HADS_API Columns {
 public:
  explicit Columns(std::vector<Column> columns);

  std::size_t size() const noexcept { return columns_.size(); }
  auto begin() const noexcept { return columns_.begin(); }
  auto end() const noexcept { return columns_.end(); }
  /// Throws `UsageError` past the end.
  const Column& operator[](std::size_t column) const;

  /// The first column of that name or, failing that, of that name in another ASCII case.
  std::optional<std::size_t> find(std::string_view name) const noexcept;
  /// Like `find`, but throws `UsageError` if there is none.
  std::size_t indexOf(std::string_view name) const;

 private:
  friend class Row;

  std::vector<Column> columns_;
  /// A hash table with linear probing. An entry is a column's index plus one.
  std::vector<std::uint32_t> slots_;
  /// Only copies share it.
  std::uint64_t id_;
};

class ResultSet;

namespace detail {

struct WriterAccess;
ResultSet lostResult() noexcept;

/// Bytes that start out inside the object, so that a small result is one allocation.
class HADS_API Buffer {
 public:
  Buffer() noexcept = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (data_ != inside_.data()) std::free(data_);
  }

  const char* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

  void reserve(std::size_t more) {
    if (more > capacity_ - size_) [[unlikely]]
      grow(more);
  }
  char* extend(std::size_t more) {
    reserve(more);
    return data_ + std::exchange(size_, size_ + more);
  }

 private:
  static constexpr std::size_t kInside = 192;

  void grow(std::size_t more);

  std::array<char, kInside> inside_;
  char* data_ = reinterpret_cast<char*>(&inside_);
  std::size_t size_ = 0;
  std::size_t capacity_ = kInside;
};

/// Copies of values, text included.
class Cells {
 public:
  std::size_t size() const noexcept { return cells_.size() / sizeof(Cell); }
  void reserve(std::size_t more) { cells_.reserve(more * sizeof(Cell)); }

  /// Inlined, because a driver knows each type where it adds it.
  [[gnu::always_inline]] void add(const Value& value) {
    Cell cell{value.number_, static_cast<std::uint64_t>(value.type_)};
    if (value.hasText()) {
      const std::string_view text = value.asText();
      cell.place |= static_cast<std::uint64_t>(value.shape_) << 4;
      cell.place |= std::uint64_t{text_.size()} << 8;
      if (!text.empty()) std::memcpy(text_.extend(text.size()), text.data(), text.size());
    }
    std::memcpy(cells_.extend(sizeof cell), &cell, sizeof cell);
  }

  /// Adds bytes that the caller is to write, before anything else is added.
  char* addBytes(std::size_t size) {
    const Cell cell{static_cast<std::int64_t>(size),
                    static_cast<std::uint64_t>(Type::bytes) | std::uint64_t{text_.size()} << 8};
    char* const bytes = text_.extend(size);
    std::memcpy(cells_.extend(sizeof cell), &cell, sizeof cell);
    return bytes;
  }

  Value operator[](std::size_t index) const noexcept {
    Cell cell;
    std::memcpy(&cell, cells_.data() + index * sizeof cell, sizeof cell);
    Value value{static_cast<Type>(cell.place & 0xf), cell.number};
    value.shape_ = static_cast<Shape>(cell.place >> 4 & 0xf);
    value.data_ = text_.data() + (cell.place >> 8);
    return value;
  }

 private:
  struct Cell {
    std::int64_t number;
    /// From the lowest bit: four bits of type, four of shape, and where the text starts.
    std::uint64_t place;
  };

  Buffer cells_;
  Buffer text_;
};

struct Table {
  Table(std::shared_ptr<const Columns> names, bool isOutputs) noexcept
      : columns{std::move(names)}, width{columns->size()}, outputs{isOutputs} {}

  std::size_t rows() const noexcept { return width != 0 ? cells.size() / width : 0; }

  std::shared_ptr<const Columns> columns;
  std::size_t width;
  bool outputs;
  Cells cells;
};

}  // namespace detail

/// One row. A copy keeps the data of its result alive. Immutable, so safe from any thread.
///
/// NULL into a type that is not `std::optional`, or a value that does not fit, throws
/// `ConversionError`. A column that does not exist throws `UsageError`.
class HADS_API Row {
 public:
  /// A row without columns.
  Row() = default;

  std::size_t size() const noexcept { return width_; }
  const Columns& columns() const noexcept;

  /// A `Value`, `std::string_view` or `std::span` lasts as long as this row or its result.
  template <class T>
  T get(std::size_t column) const {
    if (column >= width_) [[unlikely]]
      failOnIndex(column);
    const Value cell = table_->cells[first_ + column];
    if constexpr (std::same_as<T, std::string>) {
      // A short string would be copied again on its way out of the optional.
      if (cell.hasText()) return std::string{cell.asText()};
    }
    std::optional<T> read = detail::fromValue<T>(cell);
    if (!read) [[unlikely]]
      failOnValue(column);
    return *std::move(read);
  }
  template <class T>
  T get(std::string_view name) const {
    return get<T>(columns().indexOf(name));
  }

  /// The whole row as a tuple, a plain struct, or the type of its one column. A struct's members
  /// take the columns of their names if each has one, and else go by position. If a name then
  /// contradicts its position, it throws `ConversionError`.
  template <class T>
  T as() const {
    return unpack<T, true>();
  }

 private:
  friend class Connection;
  friend class ResultSet;
  friend class Stream;

  Row(std::shared_ptr<const detail::Table> table, std::size_t first) noexcept
      : table_{std::move(table)}, first_{first}, width_{table_ ? table_->width : 0} {}

  template <class T, bool AllowViews>
  T unpack() const {
    if constexpr (detail::TupleLike<T> && detail::Record<T>) {
      return [this]<std::size_t... I>(std::index_sequence<I...>) {
        requireWidth(sizeof...(I));
        return T{field<std::tuple_element_t<I, T>, AllowViews>(I)...};
      }(std::make_index_sequence<std::tuple_size_v<T>>{});
    } else if constexpr (detail::Struct<T>) {
      return unpackStruct<T, AllowViews>(orderOf(detail::kMemberNames<T>));
    } else {
      requireWidth(1);
      return field<T, AllowViews>(0);
    }
  }

  template <class T, bool AllowViews>
  T unpackStruct(const detail::MemberOrder& order) const {
    static_assert(detail::kMemberNames<T>.empty() || !detail::kMemberNames<T>[0].empty(),
                  "a member that is a reference would dangle: read into a struct of values");
    using Fields = detail::FieldsOf<T>;
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return T{field<std::tuple_element_t<I, Fields>, AllowViews>(order[I])...};
    }(std::make_index_sequence<std::tuple_size_v<Fields>>{});
  }

  /// `members` must last as long as the program, because the answer is remembered by its address.
  detail::MemberOrder orderOf(std::span<const std::string_view> members) const;

  template <class T, bool AllowViews>
  auto field(std::size_t column) const {
    using Plain = std::remove_cvref_t<T>;
    static_assert(AllowViews || !detail::isView<Plain>(),
                  "this view would outlive its result: read an owning type");
    return get<Plain>(column);
  }

  void requireWidth(std::size_t width) const {
    if (width != width_) [[unlikely]]
      failOnWidth(width);
  }

  [[noreturn]] void failOnIndex(std::size_t column) const;
  [[noreturn]] void failOnValue(std::size_t column) const;
  [[noreturn]] void failOnWidth(std::size_t width) const;

  std::shared_ptr<const detail::Table> table_;
  std::size_t first_ = 0;
  std::size_t width_ = 0;
};

/// The rows that a statement returned. It owns them, so it outlives its connection. Immutable,
/// so safe from any thread; copies share the data.
///
/// A `write` of `Sql` values can succeed although a lost link took their results, if the commit
/// table shows that it was applied. Reading such a result throws `OutcomeUnknown`.
class HADS_API ResultSet {
 public:
  /// The row that it refers to changes as it advances: copy the row to keep it.
  class Iterator {
   public:
    using value_type = Row;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::input_iterator_tag;

    Iterator() = default;

    const Row& operator*() const& noexcept { return row_; }
    Row operator*() && noexcept { return row_; }
    const Row* operator->() const noexcept { return &row_; }
    Iterator& operator++() noexcept {
      row_.first_ += row_.width_;
      return *this;
    }
    Iterator operator++(int) noexcept {
      Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const noexcept {
      return row_.first_ == other.row_.first_;
    }

   private:
    friend class ResultSet;

    explicit Iterator(Row row) noexcept : row_{std::move(row)} {}

    Row row_;
  };

  /// No rows and no columns.
  ResultSet() = default;

  std::size_t size() const {
    requireKnown();
    return table_ ? table_->rows() : 0;
  }
  bool empty() const { return size() == 0; }
  const Columns& columns() const& noexcept;
  Columns columns() const&& { return columns(); }
  /// The rows that the statement inserted, deleted, or matched for an update.
  std::uint64_t affected() const {
    requireKnown();
    return affected_;
  }

  /// Throws `UsageError` past the end.
  Row operator[](std::size_t row) const;
  Iterator begin() const {
    requireKnown();
    return Iterator{Row{table_, 0}};
  }
  Iterator end() const noexcept {
    return Iterator{Row{nullptr, table_ ? table_->rows() * table_->width : 0}};
  }

  /// Every row, as by `Row::as`. Views are not allowed.
  template <class T>
  std::vector<T> as() const {
    std::vector<T> all;
    all.reserve(size());
    if constexpr (detail::Struct<T>) {
      if (empty()) return all;
      const detail::MemberOrder order = begin()->orderOf(detail::kMemberNames<T>);
      for (const Row& row : *this) all.emplace_back(Unpacked<T>{row, order});
    } else {
      for (const Row& row : *this) all.push_back(row.unpack<T, false>());
    }
    return all;
  }

 private:
  friend class Connection;
  friend class ResultWriter;
  friend class Statement;
  friend class Stream;
  friend ResultSet detail::lostResult() noexcept;

  /// Builds a struct in its final place, which saves moving its strings.
  template <class T>
  struct Unpacked {
    const Row& row;
    const detail::MemberOrder& order;
    operator T() const { return row.unpackStruct<T, false>(order); }
  };

  ResultSet(std::shared_ptr<const detail::Table> table, std::uint64_t affected) noexcept
      : table_{std::move(table)}, affected_{affected} {}

  template <class T>
  T only() && {
    if (!table_ || table_->width == 0 || table_->cells.size() != table_->width) [[unlikely]]
      failOnRows();
    return Row{std::move(table_), 0}.unpack<T, false>();
  }

  void requireKnown() const {
    if (lost_) [[unlikely]]
      failAsLost();
  }

  [[noreturn]] void failOnRows() const;
  [[noreturn]] static void failAsLost();

  std::shared_ptr<const detail::Table> table_;
  std::uint64_t affected_ = 0;
  bool lost_ = false;
};

/// All that a procedure or a script returned. A plain value.
struct Results {
  std::vector<ResultSet> sets{};
  /// A procedure's OUT and INOUT values, in order. Without columns if it has none.
  Row outputs{};
  std::uint64_t affected = 0;
};

/// Where a driver puts what a statement returned. It copies every value that it is given. For one
/// thread at a time.
class HADS_API ResultWriter {
 public:
  /// Starts a result set. `outputs` marks the row of a procedure's output values.
  void beginResult(std::shared_ptr<const Columns> columns, bool outputs = false);
  /// A hint, where the size of the current result is known.
  void reserve(std::size_t rows) { current_->cells.reserve(rows * current_->width); }
  /// Adds the next cell, row by row.
  [[gnu::always_inline]] void add(const Value& cell) { current_->cells.add(cell); }
  /// Counts rows inserted, deleted, or matched by an update.
  void addAffected(std::uint64_t rows) noexcept { affected_ += rows; }
  /// The first key that the statement generated, on databases without RETURNING.
  void setGeneratedKey(std::uint64_t key) noexcept { key_ = key; }

  // What was written. A driver may use these to read the answers to its own queries.

  std::uint64_t affected() const noexcept { return affected_; }
  std::optional<std::uint64_t> generatedKey() const noexcept { return key_; }
  /// The rows of all result sets.
  std::uint64_t rows() const noexcept;
  /// The first result set. Call this or `takeAll`, once.
  ResultSet takeFirst() noexcept {
    return {std::move(earlier_.empty() ? current_ : earlier_.front()), affected_};
  }
  Results takeAll();

 private:
  friend struct detail::WriterAccess;

  std::shared_ptr<detail::Table> current_;
  std::vector<std::shared_ptr<detail::Table>> earlier_;
  std::uint64_t affected_ = 0;
  std::optional<std::uint64_t> key_;
};

struct detail::WriterAccess {
  static Cells& cellsOf(ResultWriter& out) noexcept { return out.current_->cells; }
};

}  // namespace hads
