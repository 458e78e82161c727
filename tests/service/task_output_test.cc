// A task's output, log and progress, and the spool.

#include "service/model/task_output.h"

#include <fcntl.h>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "service/handlers/command/progress_reader.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

TEST(TaskOutputTest, AReaderOfAnEarlierAttemptGetsNothingOfTheNext) {
  TaskOutput output;
  int changes = 0;
  ChangeListener listener = std::make_shared<std::function<void()>>([&] { ++changes; });
  output.Follow(listener);
  output.Restart();
  ASSERT_THAT(output.Append("first", nullptr), test::IsOk());
  EXPECT_EQ(Must(output.Read(1, 2, 2)), "rs");
  output.SetProgress({0.5});
  listener = nullptr;
  output.Restart();
  ASSERT_THAT(output.Append("second", nullptr), test::IsOk());
  EXPECT_EQ(Must(output.Read(1, 2, 2)), "");
  EXPECT_EQ(output.extent().progress, std::nullopt);
  EXPECT_EQ(changes, 3);
}

TEST(TaskOutputTest, ALogReaderThatFallsBehindGetsTheLast64KiB) {
  TaskOutput output;
  for (int i = 0; i < 300; ++i) output.AppendLog(std::string(kKiB, 'x'));
  output.AppendLog("end");
  EXPECT_EQ(output.ReadLog(300 * kKiB).bytes, "end");
  EXPECT_EQ(std::ssize(output.ReadLog(5).bytes), 64 * kKiB);
  EXPECT_EQ(output.ReadLog().end, (300 * kKiB) + 3);
  EXPECT_LE(output.footprint(), 128 * kKiB);
}

TEST(TaskOutputTest, ALargeOutputMovesToTheSpoolAndEvictsNoResultAsItGrows) {
  const std::unique_ptr<Spool> spool = Must(Spool::Create());
  spool->Configure(testing::TempDir(), 3 * kMiB);
  const std::shared_ptr<SpoolFile> old = Must(spool->CreateFile());
  ASSERT_THAT(old->Append(std::string(2 * kMiB, 'o')), test::IsOk());
  testing::MockFunction<bool()> evict;
  EXPECT_CALL(evict, Call).Times(0);
  spool->SetRetained({[&old] { return old->size(); }, evict.AsStdFunction()});
  TaskOutput output;
  for (const char letter : {'a', 'b', 'c'}) {
    ASSERT_THAT(output.Append(std::string(kMiB, letter), spool.get()), test::IsOk());
  }
  EXPECT_EQ(output.footprint(), 0);
  EXPECT_EQ(Must(output.Read(0, kMiB - 1, 2)), "ab");
  EXPECT_THAT(MessageOf(output.Append("d", spool.get())), testing::HasSubstr("spool_size"));
  output.Discard();
  EXPECT_EQ(spool->used(), 2 * kMiB);
}

TEST(SpoolTest, AFullDiskEvictsResultsBeforeAWriteFails) {
  const std::unique_ptr<Spool> spool = Must(Spool::Create());
  spool->Configure(testing::TempDir(), kMiB);
  testing::MockFunction<bool()> evict;
  EXPECT_CALL(evict, Call).WillOnce(testing::Return(true)).WillOnce(testing::Return(false));
  spool->SetRetained({.evict_oldest = evict.AsStdFunction()});
  SpoolFile file(*spool, Must(Fd::Open("/dev/full", O_WRONLY)));
  EXPECT_THAT(MessageOf(file.Append("a")), testing::HasSubstr("spool_dir"));
  EXPECT_EQ(spool->used(), 0);
}

TEST(ProgressReaderTest, OnlyWholeLinesWithSaneNumbersCount) {
  const RE2 pattern(R"((\S+)/(\S+))");
  ProgressReader reader(pattern);
  EXPECT_EQ(reader.Read("1/"), std::nullopt);
  EXPECT_EQ(reader.Read("4\r"), (Progress{0.25, "1/4"}));
  EXPECT_EQ(reader.Read("1/0\nnan/1\n-1/2\na/b\n" + std::string(9000, ' ') + "1/2\n"),
            std::nullopt);
  EXPECT_EQ(reader.Read("1/2\n5/4\n3"), (Progress{1, "5/4"}));
}

}  // namespace
}  // namespace threadmill::service
