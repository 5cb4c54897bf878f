vt_library(vt_catalog DEPS vt_common nlohmann_json::nlohmann_json)

foreach(folder sources plan index)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  endif()
endforeach()
