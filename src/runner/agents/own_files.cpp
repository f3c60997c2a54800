#include "runner/agents/own_files.h"

#include "client/state.h"

namespace hutch::runner {
namespace {

std::string ask_about_trees(const Service& service, const char* verb, const sys::Paths& trees) {
  Strings words{"__tree", verb};
  words.insert(words.end(), trees.begin(), trees.end());
  client::Answer answer = client::ask_hutch(service.host, words);
  if (answer.status != 0) throw sys::Error(answer.complaint());
  return std::move(answer.output);
}

}  // namespace

void copy_files(const Service& service, const sys::Path& from, const sys::Paths& copies) try {
  sys::Paths trees{from};
  trees.insert(trees.end(), copies.begin(), copies.end());
  sys::make_directories(copies.at(0).parent());
  ask_about_trees(service, "copy", trees);
} catch (const sys::Error&) {
  for (const auto& copy : copies) remove_files(service, copy);
  throw;
}

void remove_files(const Service& service, const sys::Path& tree) try {
  sys::remove_tree(tree);
} catch (const sys::Error&) {
  ask_about_trees(service, "remove", {tree});  // Some are other users'.
}

std::vector<uint64_t> measure_files(const Service& service, const sys::Paths& trees) {
  std::vector<uint64_t> sizes;
  for (const auto& line : sys::split(trees.empty() ? "" : ask_about_trees(service, "measure", trees), '\n'))
    sizes.push_back(sys::parse_number<uint64_t>(line).value_or(0));
  sizes.resize(trees.size());
  return sizes;
}

sys::Fd open_scratch_file(const Service& service) {
  std::string path = service.real_state_directory / "scratch-XXXXXX";
  sys::Fd file(sys::must("make a file beside the store", ::mkostemp, path.data(), O_CLOEXEC));
  ::unlink(path.c_str());
  return file;
}

}  // namespace hutch::runner
