#include "io/sqlite.hpp"

#include <fcntl.h>
#include <sqlite3.h>

#include <cstring>

#include "base/os/files.hpp"

namespace gpuward::store {
namespace {

[[noreturn]] void fail(sqlite3* handle) {
  const char* path = sqlite3_db_filename(handle, "main");
  const std::string text = fmt::format("{}: {}", path && *path ? path : "database", sqlite3_errmsg(handle));
  if (sqlite3_errcode(handle) == SQLITE_FULL ||
      (sqlite3_errcode(handle) == SQLITE_IOERR && sqlite3_system_errno(handle) == ENOSPC))
    throw DiskFull(text);
  throw DatabaseError(text);
}

void check(sqlite3_stmt* statement, int status) {
  if (status != SQLITE_OK) fail(sqlite3_db_handle(statement));
}

}  // namespace

Rows::~Rows() {
  if (!statement_) return;
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

bool Rows::next() {
  const int status = sqlite3_step(statement_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) fail(sqlite3_db_handle(statement_));
  return status == SQLITE_ROW;
}

int64_t Rows::integer(int column) const { return sqlite3_column_int64(statement_, column); }

// Finding a column costs more than reading it. A connection has no mutex, so its values may be read directly.
std::optional<double> Rows::number(int column) const {
  sqlite3_value* value = sqlite3_column_value(statement_, column);
  if (sqlite3_value_type(value) == SQLITE_NULL) return std::nullopt;
  return sqlite3_value_double(value);
}

std::string_view Rows::view(int column) const {
  sqlite3_value* value = sqlite3_column_value(statement_, column);
  const auto* bytes = static_cast<const char*>(sqlite3_value_blob(value));
  return {bytes ? bytes : "", static_cast<size_t>(sqlite3_value_bytes(value))};
}

void Rows::bind_integer(int index, int64_t value) { check(statement_, sqlite3_bind_int64(statement_, index, value)); }
void Rows::bind(int index, double value) { check(statement_, sqlite3_bind_double(statement_, index, value)); }

void Rows::bind(int index, std::string_view text) {
  check(statement_, sqlite3_bind_text64(statement_, index, text.empty() ? "" : text.data(), text.size(),
                                        SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Rows::bind(int index, Blob blob) {
  check(statement_, sqlite3_bind_blob64(statement_, index, blob.bytes.empty() ? "" : blob.bytes.data(),
                                        blob.bytes.size(), SQLITE_TRANSIENT));
}

Sqlite::Sqlite(const std::string& path) : path_(path) {
  // Counting its memory costs SQLite a global lock for each allocation.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  // Only a new file is opened here: closing a descriptor of one that SQLite has open would drop its locks.
  if (path != ":memory:" && !os::exists(path)) {
    if (const auto made = os::make_directories(os::parent_of(path)); !made) throw DatabaseError(made.error());
    if (!os::Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)))
      throw DatabaseError(fmt::format("cannot create {}: {}", path, os::last_error()));
  }
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle, sqlite3_close_v2);
  if (status != SQLITE_OK)
    throw DatabaseError(fmt::format("cannot open {}: {}", path, std::strerror(sqlite3_system_errno(handle))));
  sqlite3_busy_timeout(handle, 10'000);
  // Debian's SQLite would overwrite each freed page with zeros.
  script("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF");
}

sqlite3_stmt* Sqlite::prepared(std::string_view sql) {
  if (const auto known = statements_.find(sql); known != statements_.end()) return known->second.get();
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr) != SQLITE_OK)
    fail(handle_.get());
  statements_[std::string(sql)].reset(statement, sqlite3_finalize);
  return statement;
}

void Sqlite::script(const std::string& sql) {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail(handle_.get());
}

int64_t Sqlite::changes() const { return sqlite3_changes(handle_.get()); }
int64_t Sqlite::last_key() const { return sqlite3_last_insert_rowid(handle_.get()); }
bool Sqlite::is_in_transaction() const { return sqlite3_get_autocommit(handle_.get()) == 0; }

void Sqlite::run_between(const char* begin, const char* commit, const char* undo, const std::function<void()>& work) {
  run(begin);
  try {
    work();
    run(commit);
  } catch (...) {
    sqlite3_exec(handle_.get(), undo, nullptr, nullptr, nullptr);  // After some errors SQLite has already undone it.
    throw;
  }
}

void Sqlite::transaction(const std::function<void()>& work) {
  if (is_in_transaction()) return run_between("SAVEPOINT part", "RELEASE part", "ROLLBACK TO part; RELEASE part", work);
  run_between("BEGIN IMMEDIATE", "COMMIT", "ROLLBACK", work);
}

void Sqlite::snapshot(const std::function<void()>& work) { run_between("BEGIN", "COMMIT", "ROLLBACK", work); }

void Sqlite::migrate(int32_t application_id, std::span<const char* const> steps) {
  const auto version = [&] { return static_cast<size_t>(number("PRAGMA user_version").value_or(0)); };
  if (number("SELECT count(*) FROM sqlite_schema") > 0 && number("PRAGMA application_id") != application_id)
    throw DatabaseError(fmt::format("{} is some other program's database", path_));
  if (version() > steps.size())
    throw DatabaseError(fmt::format("{} has format version {}, from a newer gpuward", path_, version()));
  if (version() == 0) script("PRAGMA auto_vacuum = INCREMENTAL");  // Only an empty file can take it.
  script("PRAGMA journal_mode = WAL");
  while (version() < steps.size()) {
    transaction([&] {
      const size_t from = version();
      if (from >= steps.size()) return;  // Another process got there first.
      script(steps[from]);
      script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", application_id, from + 1));
    });
  }
}

}  // namespace gpuward::store
