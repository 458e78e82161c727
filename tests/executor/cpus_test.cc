#include "threadmill/cpus.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

// On one CPU every answer is 1, so these tell quotas apart only where there are more.
class CpusTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << "\n";
  }

  static int Affinity() {
    cpu_set_t mask;
    EXPECT_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
    return CPU_COUNT(&mask);
  }

  const std::filesystem::path root_ =
      testing::TempDir() + "threadmill-cpus-" + std::to_string(getpid());
};

TEST_F(CpusTest, WithoutAQuotaTheAffinityMaskDecides) {
  EXPECT_EQ(AvailableCpus(root_), Affinity());
  Write("proc/self/cgroup", "nonsense\n0::/app");
  for (const char* quota : {"max 100000", "garbage", "100000 0", "900000000 1000"}) {
    Write("sys/fs/cgroup/app/cpu.max", quota);
    EXPECT_EQ(AvailableCpus(root_), Affinity()) << quota;
  }
}

TEST_F(CpusTest, AQuotaIsRoundedUp) {
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "10000 100000");
  EXPECT_EQ(AvailableCpus(root_), 1);
  Write("sys/fs/cgroup/cpu.max", "110000 100000");
  EXPECT_EQ(AvailableCpus(root_), std::min(2, Affinity()));
}

TEST_F(CpusTest, TheTightestAncestorDecides) {
  Write("proc/self/cgroup", "0::/pod/app");
  Write("sys/fs/cgroup/pod/cpu.max", "100000 100000");
  Write("sys/fs/cgroup/pod/app/cpu.max", "800000 100000");
  EXPECT_EQ(AvailableCpus(root_), 1);
}

TEST_F(CpusTest, ReadsCgroupVersionOne) {
  Write("proc/self/cgroup", "5:memory:/app\n4:cpu,cpuacct:/app");
  Write("sys/fs/cgroup/cpu,cpuacct/app/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/cpu,cpuacct/app/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(AvailableCpus(root_), Affinity());
  Write("sys/fs/cgroup/cpu,cpuacct/app/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(AvailableCpus(root_), 1);
}

}  // namespace
}  // namespace threadmill::test
