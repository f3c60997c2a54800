#include "history/other_work_trees.h"

#include <algorithm>

#include "history/git_data.h"

namespace hutch::history {

OtherWorkTrees::OtherWorkTrees(const Setting& setting)
    : setting_(setting), common_(setting.git_directory.empty() ? setting.project + "/.git" : setting.git_directory) {
  const sys::HostFiles files;
  if (!S_ISDIR(files.inspect(common_).mode)) return;
  others_ = git::work_trees_of(files, common_);
  const bool is_linked = std::ranges::count(others_, sys::Path(setting.project) / ".git", &git::WorkTree::pointer) > 0;
  std::erase_if(others_, [&](const git::WorkTree& one) {
    return one.pointer.empty() ? !is_linked
                               : one.pointer.is_within(sys::Path(setting.project)) || !files.exists(one.pointer);
  });
  if (exist()) refs_ = git::read_refs(files, common_);
}

bool OtherWorkTrees::own(const std::string& path) const {
  const sys::Path absolute(setting_.host_of(path));
  if (!exist() || !absolute.is_within(common_)) return false;
  const std::string inside = sys::relative_path(absolute, common_);
  const std::string top = inside.substr(0, inside.find('/'));
  const bool is_the_main_ones = sys::is_one_of(top, {"index", "sequencer", "rebase-merge", "rebase-apply"}) ||
                                inside == "logs/HEAD" || std::isupper(static_cast<unsigned char>(top[0])) != 0;
  return std::ranges::any_of(others_, [&](const git::WorkTree& one) {
    return (one.pointer.empty() ? is_the_main_ones : absolute.is_within(one.directory)) || inside == one.branch ||
           inside == "logs/" + one.branch;
  });
}

Strings OtherWorkTrees::keep_branches(Lander& lander) const {
  Strings kept;
  git::Refs now = exist() ? git::read_refs(sys::HostFiles(), common_) : git::Refs{};
  for (const auto& one : others_) {
    const auto before = refs_.find(one.branch);
    if (before == refs_.end() || now[one.branch] == before->second) continue;
    write_ref(lander, common_, one.branch, before->second);
    kept.push_back(one.branch);
  }
  return kept;
}

}  // namespace hutch::history
