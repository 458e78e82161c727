#include "threadmill/thread.h"

#include <algorithm>
#include <memory>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace threadmill {
namespace {

thread_local std::string current_name;

struct Launch {
  std::string name;
  std::function<void()> body;
};

// "thumbnails-thread-12" becomes "thumbnails-t-12".
std::string KernelName(const std::string& name) {
  constexpr std::size_t kLimit = 15;
  if (name.size() <= kLimit) return name;
  const std::size_t dash = std::min(name.rfind('-'), name.size());
  const std::string ending = name.substr(dash, kLimit);
  return name.substr(0, kLimit - ending.size()) + ending;
}

void* RunLaunch(void* argument) {
  const std::unique_ptr<Launch> launch(static_cast<Launch*>(argument));
  pthread_setname_np(pthread_self(), KernelName(launch->name).c_str());
  current_name = std::move(launch->name);
  launch->body();
  return nullptr;
}

}  // namespace

absl::StatusOr<Thread> Thread::Start(std::string name, std::function<void()> body,
                                     std::size_t stack_size) {
  auto launch = std::make_unique<Launch>(Launch{std::move(name), std::move(body)});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_t handle = {};
  int error = stack_size == 0 ? 0 : pthread_attr_setstacksize(&attributes, stack_size);
  if (error == 0) error = pthread_create(&handle, &attributes, &RunLaunch, launch.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat(launch->name, ": ", std::generic_category().message(error)));
  }
  std::ignore = launch.release();  // The new thread owns it.
  Thread thread;
  thread.handle_ = handle;
  return thread;
}

const std::string& Thread::CurrentName() { return current_name; }

Thread& Thread::operator=(Thread&& other) noexcept {
  Thread incoming(std::move(other));
  std::swap(handle_, incoming.handle_);
  return *this;
}

Thread::~Thread() {
  if (!handle_) return;
  if (pthread_equal(*handle_, pthread_self()) != 0) {
    pthread_detach(*handle_);
  } else {
    pthread_join(*handle_, nullptr);
  }
}

}  // namespace threadmill
