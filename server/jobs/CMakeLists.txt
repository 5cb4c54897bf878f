# Workers that have no coordinator run the watchdog themselves.
vt_library(vt_watchdog SOURCES watchdog.cc DEPS vt_common vt_proto_services)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/watchdog.cc$")
vt_library(vt_jobs SOURCES ${sources}
           DEPS vt_auth vt_store vt_launch vt_scheduler vt_watchdog absl::random_random)
