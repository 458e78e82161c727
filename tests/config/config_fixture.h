// Loading settings from files in a folder that is the test's own.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "service/config/load.h"
#include "tests/support/status.h"

namespace threadmill::service {

class ConfigTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    std::filesystem::current_path(folder_);
  }

  void TearDown() override {
    std::filesystem::current_path(previous_folder_);
    std::filesystem::remove_all(folder_);
  }

  static void Write(const std::string& name, const std::string& content) {
    std::ofstream(name) << content;
  }

  static absl::StatusOr<Config> Load(const std::string& yaml, ConfigInput input = {}) {
    input.file = "t.yaml";
    Write(input.file, yaml);
    Sources sources;
    return LoadConfig(input, sources);
  }

 private:
  const std::filesystem::path previous_folder_ = std::filesystem::current_path();
  std::string folder_ = std::filesystem::absolute(testing::TempDir()) / "config-XXXXXX";
};

}  // namespace threadmill::service
