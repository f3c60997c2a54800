#include "runner/store/database.h"

#include "sys/error.h"

namespace hutch::runner {

std::string Database::Row::text(int column) const {
  const auto* bytes = static_cast<const char*>(::sqlite3_column_blob(statement, column));
  return bytes == nullptr ? "" : std::string(bytes, ::sqlite3_column_bytes(statement, column));
}

Database::Database(std::string path) : path_(std::move(path)) {
  sqlite3* opened = nullptr;
  const int code = ::sqlite3_open_v2(path_.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  check(code);
  ::sqlite3_busy_timeout(opened, 5000);
}

void Database::check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE || code == SQLITE_ROW) return;
  throw sys::Error(sys::format("cannot use the store {}: {}", path_, ::sqlite3_errmsg(connection_.get())));
}

void Database::run(const char* sql, const Values& values, const std::function<bool(Row)>& each) {
  auto known = statements_.find(sql);
  if (known == statements_.end()) {
    sqlite3_stmt* prepared = nullptr;
    check(::sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr));
    known = statements_.try_emplace(sql, prepared, ::sqlite3_finalize).first;
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(known->second.get(), ::sqlite3_reset);
  int index = 0;
  for (const auto& value : values) {
    const auto* text = std::get_if<std::string_view>(&value);
    check(text == nullptr ? ::sqlite3_bind_int64(statement.get(), ++index, std::get<int64_t>(value))
                          : ::sqlite3_bind_text64(statement.get(), ++index, text->empty() ? "" : text->data(),
                                                  text->size(), nullptr, SQLITE_UTF8));
  }
  int code = ::sqlite3_step(statement.get());
  while (code == SQLITE_ROW && (!each || each({statement.get()}))) code = ::sqlite3_step(statement.get());
  check(code);
}

int64_t Database::number(const char* sql, const Values& values) {
  int64_t result = 0;
  run(sql, values, [&](Row row) {
    result = row.number(0);
    return false;
  });
  return result;
}

std::string Database::text(const char* sql, const Values& values) {
  std::string result;
  run(sql, values, [&](Row row) {
    result = row.text(0);
    return false;
  });
  return result;
}

void Database::transaction(const std::function<void()>& body, const char* begin) {
  run(begin);
  try {
    body();
    run("COMMIT");
  } catch (const std::exception&) {
    ::sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace hutch::runner
