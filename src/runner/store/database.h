#pragma once

#include <sqlite3.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace hutch::runner {

// One SQLite connection, for one thread at a time.
class Database {
 public:
  using Values = std::vector<std::variant<int64_t, std::string_view>>;

  struct Row {
    sqlite3_stmt* statement;

    [[nodiscard]] int64_t number(int column) const { return ::sqlite3_column_int64(statement, column); }
    [[nodiscard]] std::string text(int column) const;
  };

  explicit Database(std::string path);

  // Calls `each` on the rows until it returns false. Statements are prepared once.
  void run(const char* sql, const Values& values = {}, const std::function<bool(Row)>& each = {});
  // The first column of the first row; 0 or empty if there is none.
  int64_t number(const char* sql, const Values& values = {});
  std::string text(const char* sql, const Values& values = {});
  void transaction(const std::function<void()>& body, const char* begin = "BEGIN IMMEDIATE");

 private:
  void check(int code) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, ::sqlite3_close};
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace hutch::runner
