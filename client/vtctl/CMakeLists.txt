vt_library(vt_vtctl SOURCES commands.cc embedded_server.cc job_text.cc progress_view.cc DEPS vt_client)
vt_program(vtctl SOURCES main.cc DEPS vt_vtctl CLI11::CLI11 absl::log_initialize)
