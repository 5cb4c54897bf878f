foreach(folder auth files scheduler store launch keeper jobs metrics api)
  add_subdirectory(${folder})
endforeach()

vt_program(vt-server DEPS vt_api vt_kubernetes CLI11::CLI11 absl::log_initialize)
