// Preloaded into a real program, it slows down some threads in OpenSSL, so that they are still
// ending when the program does.
#include <unistd.h>

#include <string_view>

#include <dlfcn.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): glibc's names.
extern "C" void __libc_free(void* memory);

extern "C" [[gnu::visibility("default")]] void free(void* memory) noexcept {
  __libc_free(memory);
  Dl_info caller{};
  if (memory != nullptr && gettid() != getpid() && gettid() % 2 == 1 &&
      dladdr(__builtin_return_address(0), &caller) != 0 &&
      std::string_view(caller.dli_fname).find("libcrypto") != std::string_view::npos) {
    usleep(1500);
  }
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)
