// What --program grants, on made-up hosts. tests/integration runs the real installers.
#include <gtest/gtest.h>

#include "made_up_host.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

class Programs : public testing::Test {
 protected:
  Programs() {
    host.set_variable("PATH=/home/user/project/bin:/home/user/.local/bin:/home/user/bin:/usr/bin");
    host.add_file("/usr/bin/env", "", 0755);
    host.add_file("/usr/bin/sh", "", 0755);
  }

  void add_program(const std::string& path, const std::string& content = "") {
    host.add_file("/home/user/" + path, content, 0755);
  }

  // Relative to the home.
  [[nodiscard]] Strings granted(const std::string& name) const {
    Strings paths;
    for (const auto& step : host.plan({config::Setting::flag(config::Key::program, name)}).view.steps) {
      if (step.purpose == plan::Purpose::program) paths.push_back(sys::relative_path(step.target, "/home/user"));
    }
    return paths;
  }

  MadeUpHost host;
};

TEST_F(Programs, ALinkAnInterpreterAndTheirPackagesAreFollowed) {
  add_program(".local/lib/node_modules/tool/cli.js", "#!/usr/bin/env -S node --flag\n");
  add_program("versions/v22.1.0/bin/node");
  host.add_link("/home/user/.local/bin/tool", "../lib/node_modules/tool/cli.js");
  host.add_link("/home/user/bin/node", "/home/user/versions/v22.1.0/bin/node");
  EXPECT_EQ(granted("tool"), (Strings{".local/lib/node_modules", "versions/v22.1.0"}));
}

TEST_F(Programs, NeitherAHomeNorASharedPrefixIsGranted) {
  add_program("bin/one", "#!/usr/bin/sh\n");
  add_program(".local/bin/two", "#!/usr/bin/sh\n");
  for (const char* marker : {"package.json", ".local/package.json", "lib/x", ".local/lib/x", ".local/share/x"})
    add_program(marker);
  EXPECT_EQ(granted("one"), Strings{"bin/one"});
  EXPECT_EQ(granted("two"), (Strings{".local/bin/two", ".local/lib"}));
}

TEST_F(Programs, AFolderWithCredentialsIsGrantedOnlyInParts) {
  for (const char* file :
       {"bin/tool", "lib/code", "package.json", ".env", "credentials.toml", "etc/npmrc", ".git/config"})
    add_program(sys::format("kit/{}", file));
  host.add_link("/home/user/bin/tool", "../kit/bin/tool");
  EXPECT_EQ(granted("tool"), (Strings{"kit/bin", "kit/lib", "kit/package.json"}));
}

TEST_F(Programs, AShimNamesOnlyPrograms) {
  add_program("bin/tool", "#!/usr/bin/sh\nexec \"$HOME/real\" --key ~/.ssh/run ~/notes \"$@\"\n");
  add_program("real");
  add_program(".ssh/run");
  host.add_file("/home/user/notes");
  EXPECT_EQ(granted("tool"), (Strings{"bin/tool", "real"}));
}

TEST_F(Programs, WhatACommandCouldHaveWrittenLeadsNowhere) {
  add_program("private/1.0/tool");
  add_program("bin/tool");
  host.add_link("/home/user/project/bin/tool", "/home/user/private/1.0/tool");
  add_program("project/script", "#!/home/user/private/1.0/tool\n");
  EXPECT_EQ(granted("tool"), Strings{"bin/tool"});
  EXPECT_EQ(granted("./script"), Strings{});
  EXPECT_THROW((void)granted("bin/tool"), sys::Error);

  host.add_directory("/home/user/.local/state/hutch/v1/writable/+home+user+bin");
  EXPECT_THROW((void)granted("tool"), sys::Error);
}

}  // namespace
}  // namespace hutch::planner
