#include <gtest/gtest.h>
#include <sys/socket.h>

#include "changes/land/lander.h"
#include "changes/service/confine.h"
#include "changes/tree/snapshot.h"
#include "hazards/table.h"
#include "sys/process.h"
#include "sys/temporary.h"

namespace hutch::changes {
namespace {

struct MadeUpProject : testing::Test {
  MadeUpProject() {
    scope.project = top / "project";
    sys::make_directories(scope.project);
  }

  void write(const std::string& path, const std::string& text) const {
    sys::make_directories(sys::parent_path(scope.host_of(path)));
    sys::replace_file(scope.host_of(path), text, false);
  }

  ObjectId snapshot() { return take_snapshot(store, {.roots = scope.roots()}).tree; }

  sys::TemporaryDirectory temporary{"/tmp/hutch-engine"};
  sys::Path top{temporary.path()};
  Scope scope;
  ContentStore store{top / "state", top / "project"};
};

TEST_F(MadeUpProject, TheEngineReachesItsProjectButNoKeyAndNoSocket) {
  write("file", "work");
  sys::replace_file(top / "key", "fake", false);
  const auto abilities = [&] {
    return (sys::try_read_file(scope.host_of("file")) ? 1 : 0) + (sys::try_read_file(top / "key") ? 2 : 0) +
           (sys::Fd(::socket(AF_UNIX, SOCK_STREAM, 0)) ? 4 : 0) + (sys::Fd(::socket(AF_INET, SOCK_STREAM, 0)) ? 8 : 0);
  };
  const auto confined = [&] {
    int found = 0;
    run_confined({top / "state", {scope.project}}, [&](const std::string&) { found = abilities(); });
    return found;
  };
  EXPECT_EQ(abilities(), 15);
  EXPECT_EQ(sys::shell_status(sys::fork_child(confined).wait()), 1);
}

TEST_F(MadeUpProject, ALandingKeepsWhatItReplacesAndLeavesALaterSave) {
  for (const char* path : {"a", "b", "folder/c"}) write(path, "old");
  const ObjectId before = snapshot();
  for (const char* path : {"a", "b", "new/d"}) write(path, "the run's");
  sys::remove_tree(scope.host_of("folder"));
  const Landing landing{.files = store.trees.changes(snapshot(), before), .kept = top / "kept"};
  write("b", "saved meanwhile");
  EXPECT_EQ(land(store, scope, landing).left_paths, std::set<std::string>{"b"});
  EXPECT_EQ(sys::read_file(scope.host_of("a")) + sys::read_file(scope.host_of("folder/c")), "oldold");
  EXPECT_EQ(sys::read_file(scope.host_of("b")), "saved meanwhile");
  EXPECT_EQ(sys::read_file(top / "kept/a") + sys::read_file(top / "kept/new/d"), "the run'sthe run's");
  EXPECT_FALSE(sys::try_lstat(scope.host_of("new")));
}

TEST_F(MadeUpProject, EveryHazardIsKnownAtAnyDepthButAmongDependencies) {
  scope.holds_settings = true;
  for (const auto& hazard : hazards::all_hazards()) {
    std::string name(hazard.name);
    std::ranges::replace(name, '*', 'x');
    EXPECT_TRUE(scope.is_hazard(name, false, scope.host())) << name;
    EXPECT_TRUE(scope.is_hazard("packages/one/" + name, false, scope.host())) << name;
    EXPECT_FALSE(scope.is_hazard("node_modules/one/" + name, false, scope.host())) << name;
  }
  EXPECT_FALSE(scope.is_hazard("src/main.c", false, scope.host()));
}

}  // namespace
}  // namespace hutch::changes
