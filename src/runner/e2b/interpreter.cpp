#include "runner/e2b/interpreter.h"

#include <boost/json.hpp>
#include <mutex>

#include "http/base64.h"
#include "runner/e2b/interpreter_files.h"

namespace hutch::runner::e2b {
namespace {

bool has_ipykernel(const sys::Path& prefix) {
  return std::ranges::any_of(sys::try_list_directory(prefix / "lib"), [&](const sys::DirectoryEntry& entry) {
    return entry.name.starts_with("python3") && sys::try_lstat(prefix / "lib" / entry.name / "site-packages/ipykernel");
  });
}

// The system's own is inside anyway.
std::optional<sys::Path> python_with_ipykernel(const config::Caller& caller) {
  for (const auto& folder : caller.environment.search_path()) {
    if (!folder.starts_with('/')) continue;
    sys::Path python = sys::Path(folder) / "python3";
    if (sys::is_one_of(python.parent().text(), {"/usr/bin", "/usr/local/bin", "/bin"})) continue;
    if (sys::real_path(python) && has_ipykernel(python.parent().parent())) return python;
  }
  return std::nullopt;
}

}  // namespace

Strings interpreter_profiles(const Service& service) {
  const auto python = python_with_ipykernel(service.caller);
  if (!python) return {};
  // A virtual environment's Python is only a link, so `programs` brings just what it leads to. pip.conf stays outside.
  boost::json::array parts;
  if (const sys::Path prefix = python->parent().parent(); sys::try_lstat(prefix / "pyvenv.cfg")) {
    for (const char* part : {"pyvenv.cfg", "bin", "lib", "lib64", "share/jupyter"}) {
      if (sys::try_lstat(prefix / part)) parts.emplace_back((prefix / part).text());
    }
  }
  // TOML reads JSON's strings and arrays.
  const std::string text =
      sys::format("files.programs = [{0}]\nfiles.ro = {1}\nenv.set.HUTCH_INTERPRETER_PYTHON = {0}\n",
                  boost::json::serialize(boost::json::string(python->text())), boost::json::serialize(parts));
  const sys::Path file = service.real_state_directory / "code-interpreter.toml";
  static std::mutex writing;
  const std::scoped_lock lock(writing);
  if (sys::try_read_file(file) != text) sys::replace_file(file, text);
  return {file.text()};
}

// The server travels in variables, so that it needs no mount and works on any image.
ipc::Labels interpreter_variables(std::string_view start_command, const std::string& access_token) {
  if (start_command.find("HUTCH_INTERPRETER") == std::string_view::npos) return {};
  ipc::Labels variables{
      {"HUTCH_INTERPRETER_TOKEN_DIGEST", http::to_base64(sha256(access_token))},
      // For `python -c`. A random.py in the working directory must not stand in for Python's own.
      {"HUTCH_INTERPRETER_BOOT",
       "import os, sys; sys.path[:] = filter(None, sys.path); exec(os.environ['HUTCH_INTERPRETER_IMPORTER'])"}};
  boost::json::object sources;
  for (const auto& [name, text] : interpreter_files()) {
    if (name == "start.sh") {
      variables["HUTCH_INTERPRETER"] = text;
    } else if (name == "boot.py") {
      variables["HUTCH_INTERPRETER_IMPORTER"] = text;
    } else {
      sources[name] = text;
    }
  }
  variables["HUTCH_INTERPRETER_SOURCES"] = boost::json::serialize(sources);
  return variables;
}

}  // namespace hutch::runner::e2b
