#include "service/handlers/worker/request_pipe.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

#include "service/handlers/process/scratch_folder.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class RequestPipeTest : public testing::Test {
 protected:
  void SetUp() override {
    const std::string path = folder_->path() / "requests";
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    pipe_.emplace(Must(Fd::Open(path, O_RDWR | O_NONBLOCK))).FrameLines();
    worker_ = Must(Fd::Open(path, O_RDONLY | O_NONBLOCK));
  }

  // Returns the line's offset.
  std::uint64_t Send(const std::string& json) {
    const std::uint64_t offset = pipe_->next_offset();
    pipe_->AddLine([&](std::string& line) { line += json; });
    pipe_->Flush();
    return offset;
  }

  // As the worker, while the server writes on.
  std::string Read(std::size_t most) {
    std::string bytes(most, '\0');
    std::size_t size = 0;
    for (ssize_t count = 1; count > 0; size += std::max<ssize_t>(count, 0)) {
      pipe_->Flush();
      count = read(worker_.get(), bytes.data() + size, most - size);
    }
    return bytes.substr(0, size);
  }

  RequestPipe& pipe() { return *pipe_; }

 private:
  const std::unique_ptr<ScratchFolder> folder_ = Must(ScratchFolder::Create());
  std::optional<RequestPipe> pipe_;
  Fd worker_;
};

TEST_F(RequestPipeTest, AFramedLineStartsWithItsLengthAndHasALeastSize) {
  Send("{}");
  Send(std::string(300, 'x'));
  EXPECT_EQ(Read(256), "0000000256{}" + std::string(243, ' ') + "\n");
  EXPECT_EQ(Read(999), "0000000311" + std::string(300, 'x') + "\n");
}

TEST_F(RequestPipeTest, ALineThatTheWorkerHasBegunToReadStaysWholeAndTheRestAreTakenBack) {
  const std::string past_the_fifo(100'000, 'b');
  const std::vector offsets = {Send("a"), Send(past_the_fifo), Send("c"), Send("d")};
  EXPECT_EQ(Read(256 + 10).substr(256), "0000100011");
  EXPECT_EQ(pipe().TakeBack(offsets), 2);
  EXPECT_EQ(pipe().CountRead(), 266);
  EXPECT_EQ(Read(200'000), past_the_fifo + "\n");
  EXPECT_EQ(Send("e"), offsets[2]);
}

TEST_F(RequestPipeTest, AnUnreadLineThatIsNotAskedForIsSentAgain) {
  Send("a");
  EXPECT_EQ(pipe().TakeBack(std::vector{Send("b")}), 1);
  EXPECT_EQ(Read(999), "0000000256a" + std::string(244, ' ') + "\n");
}

}  // namespace
}  // namespace threadmill::service
