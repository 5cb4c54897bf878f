# With no coordinator and no vtctl, the workers borrow the one's watchdog and the other's view.
vt_library(vt_standalone TENSOR DEPS vt_worker vt_watchdog vt_vtctl absl::random_random)
