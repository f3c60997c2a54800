#include <gtest/gtest.h>

#include "../fuzz/targets.h"
#include "sys/files.h"

namespace hutch::fuzz {
namespace {

TEST(Corpus, EverySeedAndFindingKeepsTheRules) {
  for (const auto& [name, target] : targets()) {
    const std::string folder = "tests/fuzz/corpus/" + name + "/";
    const auto entries = sys::list_directory(folder);
    EXPECT_FALSE(entries.empty()) << name;
    for (const auto& entry : entries)
      EXPECT_NO_THROW(target(sys::read_file(folder + entry.name))) << folder << entry.name;
  }
}

}  // namespace
}  // namespace hutch::fuzz
