vt_library(vt_catalog DEPS vt_common nlohmann_json::nlohmann_json)

foreach(folder sources plan index)
  add_subdirectory(${folder})
endforeach()
