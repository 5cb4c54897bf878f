// Preloaded into a real program, it keeps threads ending while the program's exit handlers run.
#include <unistd.h>

#include <utility>

namespace {

thread_local bool seen = false, ending = false;

// Its destructor runs before those that libraries give to pthread_key_create.
struct EndOfThread {
  ~EndOfThread() { ending = true; }
};

[[gnu::destructor]] void Linger() { usleep(200'000); }

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): glibc's names.
extern "C" void __libc_free(void* memory);

extern "C" [[gnu::visibility("default")]] void free(void* memory) noexcept {
  __libc_free(memory);
  if (memory == nullptr || gettid() == getpid()) return;
  if (!std::exchange(seen, true)) thread_local const EndOfThread end;
  if (ending) usleep(5000);
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)
