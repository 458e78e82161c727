// A transport whose loop is the test's own thread, and whose client is the test.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <gtest/gtest.h>

#include "service/api/operations.h"
#include "tests/support/waiting.h"

namespace threadmill::service {

class FakeLoop final : public EventLoop {
 public:
  using EventLoop::EventLoop;

  void Post(std::function<void()> work) override {
    const std::lock_guard lock(mutex_);
    work_.push_back(std::move(work));
  }
  void Defer(std::function<void()> work) override { Post(std::move(work)); }

  void RunUntilIdle() {
    for (std::unique_lock lock(mutex_); !work_.empty(); lock.lock()) {
      const std::function<void()> work = std::move(work_.front());
      work_.pop_front();
      lock.unlock();
      work();
    }
  }

  template <typename F>
  [[nodiscard]] bool RunUntil(F condition) {
    return test::Eventually([&] { return RunUntilIdle(), condition(); });
  }

 private:
  std::mutex mutex_;
  std::deque<std::function<void()>> work_;
};

class FakeCall final : public Transport {
 public:
  FakeCall(Api& api, FakeLoop& loop, const Operation& operation, std::string authorization)
      : loop_(loop), authorization_(std::move(authorization)) {
    call_ = operation.make_call({api, loop, *this});
    call_->Start(operation.access, authorization_);
  }
  ~FakeCall() override { call_->Abort(); }

  // The client's side. A message may be written only while `is_receiving`.
  void Write(const std::string& bytes) { Deliver(bytes); }
  void CloseWriting() { Deliver(std::nullopt); }
  void Leave() { call_->Abort(); }
  bool is_receiving() const { return receiving_; }
  bool has_reply() const { return reply_.has_value(); }
  const std::optional<absl::Status>& status() const { return status_; }

  // Waits for a message, and tells the server that it has been sent.
  template <typename Message>
  Message Read() {
    Message message;
    EXPECT_TRUE(loop_.RunUntil([this] { return reply_ || status_; }));
    if (!reply_) throw std::runtime_error(status_.value_or(absl::OkStatus()).ToString());
    EXPECT_TRUE(message.ParseFromString(*std::exchange(reply_, std::nullopt)));
    call_->OnSent(true);
    return message;
  }

 private:
  void Deliver(const std::optional<std::string>& bytes) {
    ASSERT_TRUE(std::exchange(receiving_, false));
    received_ = bytes.value_or("");
    call_->OnReceived(bytes.has_value());
    loop_.RunUntilIdle();
  }

  void Receive() override { receiving_ = true; }
  absl::Status Decode(google::protobuf::Message& message, std::int64_t /*limit*/) override {
    return message.ParseFromString(received_) ? absl::OkStatus() : Garbled(message);
  }
  absl::StatusOr<std::string_view> Bytes(std::int64_t /*limit*/) override { return received_; }
  void Acknowledge(const std::string& /*task_id*/) override {}
  void Send(const google::protobuf::Message& message) override {
    EXPECT_FALSE(reply_ || status_) << "a message was sent out of turn";
    reply_ = message.SerializeAsString();
  }
  void SendAndFinish(const google::protobuf::Message& message) override {
    Send(message);
    Finish(absl::OkStatus());
  }
  void Finish(const absl::Status& status) override {
    EXPECT_FALSE(status_) << "the call was finished twice";
    status_ = status;
  }

  FakeLoop& loop_;
  const std::string authorization_;
  bool receiving_ = false;
  std::string received_;
  std::optional<std::string> reply_;
  std::optional<absl::Status> status_;
  std::shared_ptr<Call> call_;
};

}  // namespace threadmill::service
