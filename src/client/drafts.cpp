#include <boost/json.hpp>

#include "client/state.h"
#include "plan/json.h"
#include "plan/names.h"

// Each of these is one of hutch's own commands, which enter a user namespace and so need a process of their own.
namespace hutch {
namespace {

// From /, so that paths are relative to the project.
client::Answer ask_about(const Host& host, Strings words, const std::string& name, const Strings& operands = {},
                         int output = -1) {
  try {
    plan::check_name(name);
  } catch (const sys::Error& error) {
    throw Error(ErrorCode::bad_argument, error.what());
  }
  words.insert(words.end(), {name, "--"});
  words.insert(words.end(), operands.begin(), operands.end());
  return client::ask_hutch(host, words, output, "/");
}

client::Answer checked(const Host& host, const std::string& name, client::Answer answer) {
  if (answer.status == 0) return answer;
  const bool exists = ask_about(host, {"checkpoints"}, name).status == 0;
  throw Error(exists ? ErrorCode::refused : ErrorCode::not_found, answer.complaint());
}

std::string text_at(const boost::json::value& object, const char* key) {
  return std::string(object.at(key).as_string());
}

}  // namespace

std::vector<Draft> Host::drafts() const {
  const client::Answer answer = client::ask_hutch(*this, {"drafts", "--json"});
  if (answer.status != 0) throw Error(answer.complaint());
  const boost::json::value list = boost::json::parse(answer.output);
  std::vector<Draft> all;
  for (const auto& one : list.as_array())
    all.push_back({text_at(one, "name"), text_at(one, "project"), text_at(one, "created")});
  return all;
}

std::vector<Checkpoint> Host::checkpoints(const std::string& name) const {
  const boost::json::value list =
      boost::json::parse(checked(*this, name, ask_about(*this, {"checkpoints", "--json"}, name)).output);
  std::vector<Checkpoint> all;
  for (const auto& one : list.as_array())
    all.push_back({text_at(one, "label"), text_at(one, "time"), text_at(one, "by")});
  return all;
}

Diff Host::diff(const std::string& name, const DiffOptions& options) const {
  Strings words{"diff", "--no-pager"};
  if (options.all) words.emplace_back("--all");
  if (!options.from.empty()) words.push_back("--from=" + options.from);
  client::Answer answer = checked(*this, name, ask_about(*this, words, name, options.paths, options.output));
  return {std::move(answer.output), std::move(answer.remarks)};
}

Applied Host::apply(const std::string& name, const ApplyOptions& options) const {
  Strings words{"apply", "--json"};
  if (options.merge || options.markers) words.emplace_back(options.markers ? "--markers" : "--merge");
  if (!options.lands_protected) words.emplace_back("--no-protected");
  const client::Answer answer = ask_about(*this, words, name, options.paths);
  if (answer.output.empty()) checked(*this, name, answer);
  const boost::json::value result = boost::json::parse(answer.output);
  if (const Strings refusals = plan::strings_of(result.at("refusals")); !refusals.empty())
    throw Error(ErrorCode::conflict, "nothing was changed: " + sys::join(refusals, "; "));
  return {result.at("files").to_number<size_t>(), result.at("merged").to_number<size_t>(),
          plan::strings_of(result.at("with_markers")), plan::strings_of(result.at("notes"))};
}

std::string Host::checkpoint(const std::string& name, const std::string& label) const {
  return std::string(sys::trim(checked(*this, name, ask_about(*this, {"checkpoint"}, name, {label})).output));
}

void Host::fork(const std::string& name, const std::string& new_name, const std::string& from_label) const {
  checked(*this, name, ask_about(*this, {"fork", "--from=" + from_label}, name, {new_name}));
}

void Host::discard(const std::string& name) const { checked(*this, name, ask_about(*this, {"discard"}, name)); }

}  // namespace hutch
