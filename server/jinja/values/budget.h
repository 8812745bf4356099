// The interpreter's error, and the limits on the time and memory of one rendering.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"

namespace iskra::jinja {

// Never leaves this package: Template turns it into a status.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The template's own refusal, from raise_exception.
class Refusal : public Error {
 public:
  Refusal(const std::string& message, bool quotes_user) : Error(message), quotes_user_(quotes_user) {}

  bool quotes_user() const { return quotes_user_; }

 private:
  bool quotes_user_;
};

[[noreturn]] void Throw(const std::string& message);

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(const Parts&... parts) {
  Throw(absl::StrCat(parts...));
}

// Governs its thread while it lives. A step is one node of the template, one item of a list or 16 bytes of
// text.
class Budget {
 public:
  Budget(int64_t steps, int64_t bytes) : steps_(steps), bytes_(bytes) { current_ = this; }
  ~Budget() { current_ = nullptr; }
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void Spend(size_t steps) {
    if (current_ != nullptr && (current_->steps_ -= static_cast<int64_t>(steps)) < 0) {
      Fail("rendering takes too many steps");
    }
  }
  static void Scan(size_t bytes) { Spend(bytes / 16); }
  static void Allocate(size_t bytes) {
    if (current_ == nullptr) return;
    if (current_->bytes_ < 0 || bytes > static_cast<size_t>(current_->bytes_)) {
      Fail("rendering needs too much memory");
    }
    Scan(bytes);
    current_->bytes_ -= static_cast<int64_t>(bytes);
  }
  static void Free(size_t bytes) {
    if (current_ != nullptr) current_->bytes_ += static_cast<int64_t>(bytes);
  }

 private:
  static constinit inline thread_local Budget* current_ = nullptr;
  int64_t steps_;
  int64_t bytes_;
};

// Every string and container of the interpreter allocates through this, so no builtin has to check a size.
template <typename T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <typename U>
  Metered(const Metered<U>& /*other*/) {
  }  // NOLINT(google-explicit-constructor): allocators rebind implicitly.

  T* allocate(size_t count) {
    Budget::Allocate(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* pointer, size_t count) {
    Budget::Free(count * sizeof(T));
    std::allocator<T>().deallocate(pointer, count);
  }
  friend bool operator==(const Metered&, const Metered&) = default;
};

// Counts one level of a recursion whose depth the template or its input decides.
class Nesting {
 public:
  Nesting() {
    if (depth_ == kMaxDepth) Fail("nesting or recursion is too deep");
    Budget::Spend(1);
    ++depth_;
  }
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  static constexpr int kMaxDepth = 1500;
  static constinit inline thread_local int depth_ = 0;
};

}  // namespace iskra::jinja
