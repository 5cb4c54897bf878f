#include "common/path_roots.h"

#include <gtest/gtest.h>

#include "tests/support/temporary_folder.h"

namespace vtrain {
namespace {

namespace fs = std::filesystem;

TEST(PathRoots, WhatCountsIsWhereAPathLeads) {
  const test::TemporaryFolder folder;
  const fs::path& top = folder.path();
  for (const char* name : {"runs/ann", "runs/anne", "data", "private"}) {
    fs::create_directories(top / name);
  }
  fs::create_symlink("runs", top / "alias");
  fs::create_symlink("../../private", top / "runs/ann/out");
  fs::create_symlink("../../private/new", top / "runs/ann/dangling");
  fs::create_symlink("../../data", top / "runs/ann/clips");
  fs::create_symlink("loop", top / "runs/ann/loop");
  const PathRoots roots = PathRoots{{top / "alias/{user}"}, {top / "data"}}.For("ann");
  const auto may = [&](const char* path, Access access) {
    return roots.Check(top / path, access).ok();
  };
  for (const char* path : {"runs/ann", "alias/ann/new/run/", "private/../runs/ann/./x"}) {
    EXPECT_TRUE(may(path, Access::kWrite)) << path;
  }
  for (const char* path : {"data/a.mp4", "runs/ann/clips"}) {
    EXPECT_TRUE(may(path, Access::kRead) && !may(path, Access::kWrite)) << path;
  }
  for (const char* path :
       {"runs", "runs/anne", "runs/ann/../anne", "runs/ann/out/x", "runs/ann/dangling",
        "runs/ann/dangling/x", "runs/ann/new/../out", "runs/ann/clips/..", "runs/ann/loop/x"}) {
    EXPECT_FALSE(may(path, Access::kRead)) << path;
  }
  EXPECT_TRUE(may("runs", Access::kMakeFolder) && !may("runs/bo", Access::kMakeFolder));
  EXPECT_FALSE(
      PathRoots{{top / "runs/{user}/out"}}.For("ann").Check(top / "private", Access::kRead).ok());
}

}  // namespace
}  // namespace vtrain
