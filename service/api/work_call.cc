// WorkerService/Work: carries one remote worker's messages to and from its app.
#include <memory>
#include <optional>
#include <utility>

#include "service/api/operations.h"
#include "service/base/text.h"
#include "service/remote/messages.h"

namespace threadmill::service {
namespace {

// A stream that says nothing is ended after this.
constexpr std::chrono::seconds kHelloTimeout(10);

class WorkCall final : public Call {
 public:
  using Call::Call;

  void OnReceived(bool ok) override {
    if (over() || closing_) return;
    if (!ok) return pool_ ? TellApp(absl::OkStatus()) : Close(Invalid("the worker sent no hello"));
    v1::WorkRequest message;
    const absl::Status read = Read(message);
    if (!pool_) {
      const absl::Status connected = read.ok() ? Connect(message) : Named("the worker", read);
      if (!connected.ok()) Close(connected);
    } else if (read.ok()) {
      pool_->remote()->OnMessage(worker_, link_, std::move(message));
    } else {
      TellApp(read);
    }
  }

  void OnSent(bool ok) override {
    is_sending_ = false;
    if (over()) return;
    if (closing_) return Finish(*closing_);
    if (ok) pool_->remote()->OnSent(worker_, link_);
  }

 private:
  // The app may keep it after the call is over.
  class Link final : public WorkerLink {
   public:
    explicit Link(WorkCall& call)
        : call_(call.weak_from_this()), loop_(call.loop().shared_from_this()) {}

    void Receive() override {
      OnLoop([](WorkCall& call) { call.transport().Receive(); });
    }
    void Send(v1::WorkResponse message) override {
      OnLoop([message = std::move(message)](WorkCall& call) mutable {
        call.is_sending_ = true;
        call.Send(message);
      });
    }
    void Close(absl::Status status) override {
      OnLoop([status = std::move(status)](WorkCall& call) { call.Close(status); });
    }

   private:
    void OnLoop(auto work) {
      loop_->Post([weak = call_, work = std::move(work)]() mutable {
        const auto call = std::static_pointer_cast<WorkCall>(weak.lock());
        if (call && !call->over() && !call->closing_) work(*call);
      });
    }

    const std::weak_ptr<Call> call_;
    const std::shared_ptr<EventLoop> loop_;
  };

  void Begin() override {
    WakeOn({Event::kConfigApplied, Event::kClosing});
    hello_due_ = api().clock.After(kHelloTimeout);
    hello_timer_ = api().clock.Schedule(hello_due_, Waker());
    transport().Receive();
  }

  void Resume() override {
    absl::Status status = api().closing ? Exiting() : CheckAccess();
    if (!pool_ && api().clock.Now() >= hello_due_)
      status.Update(absl::UnavailableError("the worker sent no hello in time"));
    if (status.ok()) return;
    TellApp(status);
    Close(status);
  }

  void OnOver(bool /*aborted*/) override {
    api().clock.Cancel(hello_timer_);
    TellApp(absl::UnavailableError("its connection has closed"));
  }

  // An error completes "the worker ...".
  absl::Status Read(v1::WorkRequest& message) const {
    const absl::StatusOr<std::string_view> bytes = ReceivedBytes();
    if (!bytes.ok() || std::ssize(*bytes) > kLargestWorkerMessage)
      return Invalid("sent a message past ", kLargestWorkerMessage, " bytes");
    if (message.ParseFromArray(bytes->data(), static_cast<int>(bytes->size())))
      return absl::OkStatus();
    return Invalid("sent a message that is not a WorkRequest, or has a string that is not UTF-8");
  }

  absl::Status Connect(v1::WorkRequest& message) {
    if (!message.has_hello() || message.has_slots() || !message.reports().empty())
      return Invalid("the first message must have a hello, and nothing else");
    RETURN_IF_ERROR(CheckHello(message.hello()));
    const std::shared_ptr<const ConfigSnapshot> snapshot = api().pools.snapshot();
    const std::map<std::string, HandlerConfig>& apps = snapshot->config.remote_apps;
    const auto app = apps.find(message.hello().app());
    if (app == apps.end()) {
      return Refuse(Reason::kUnknownApp, "there is no remote app ", Quoted(message.hello().app()),
                    apps.empty()
                        ? "; add it to the server's configuration, as apps: {NAME: {remote: true}}"
                        : "; the remote apps are " + JoinKeys(apps));
    }
    pool_ = snapshot->pools.at(app->second.pool);
    worker_ = WorkerNameOf(message.hello());
    link_ = std::make_shared<Link>(*this);
    const auto declare = [catalog = api().declarations, &pools = api().pools,
                          name = app->first](const std::string& text) {
      return catalog->Declare(pools.snapshot()->config, name, text);
    };
    pool_->remote()->Connect(
        {link_, std::move(*message.mutable_hello()), declare, snapshot->config.max_connection_age});
    return absl::OkStatus();
  }

  void TellApp(const absl::Status& status) {
    if (pool_) pool_->remote()->OnClosed(worker_, link_, status);
  }

  void Close(const absl::Status& status) {
    if (closing_) return;
    closing_ = status;
    if (!is_sending_) Finish(status);
  }

  Deadline hello_due_;
  ServiceClock::TimerId hello_timer_;
  // These three are set once it has the hello.
  std::shared_ptr<Pool> pool_;
  std::string worker_;
  std::shared_ptr<Link> link_;
  bool is_sending_ = false;
  std::optional<absl::Status> closing_;
};

}  // namespace

const std::vector<Operation>& WorkerOperations() {
  static const std::vector<Operation> kOperations = {
      {"threadmill.v1.WorkerService", "Work", Access::kWorker,
       [](const CallContext& context) { return std::make_shared<WorkCall>(context); }}};
  return kOperations;
}

}  // namespace threadmill::service
