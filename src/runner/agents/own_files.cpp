#include "runner/agents/own_files.h"

#include "ipc/engine.h"

namespace hutch::runner {
namespace {

using Work = ipc::TendTrees::Work;

std::vector<uint64_t> tend_trees(const Service& service, Work work, const sys::Paths& trees) {
  return ipc::Engine(sys::Path(service.host.executable), "/")
      .ask<ipc::TreeSizes>(ipc::TendTrees{work, {trees.begin(), trees.end()}})
      .bytes;
}

}  // namespace

void remove_files(const Service& service, const sys::Path& tree) try {
  sys::remove_tree(tree);
} catch (const sys::Error&) {
  tend_trees(service, Work::remove, {tree});  // Some are other users'.
}

std::vector<uint64_t> measure_files(const Service& service, const sys::Paths& trees) {
  return trees.empty() ? std::vector<uint64_t>{} : tend_trees(service, Work::measure, trees);
}

sys::Fd open_scratch_file(const Service& service) {
  std::string path = service.real_state_directory / "scratch-XXXXXX";
  sys::Fd file(sys::must("make a file beside the store", ::mkostemp, path.data(), O_CLOEXEC));
  ::unlink(path.c_str());
  return file;
}

}  // namespace hutch::runner
