# vt_generate(TARGET PROTO...): compiles .proto files of this folder into a library.
function(vt_generate target)
  add_library(${target} STATIC)
  foreach(proto IN LISTS ARGN)
    string(REGEX REPLACE "\\.proto$" "" stem "${CMAKE_CURRENT_BINARY_DIR}/${proto}")
    set(outputs "${stem}.pb.cc" "${stem}.pb.h")
    set(grpc "")
    if(proto MATCHES "_service")
      list(APPEND outputs "${stem}.grpc.pb.cc" "${stem}.grpc.pb.h")
      set(grpc "--grpc_out=${CMAKE_CURRENT_BINARY_DIR}"
               "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
    endif()
    add_custom_command(OUTPUT ${outputs}
      COMMAND protobuf::protoc -I. "--cpp_out=${CMAKE_CURRENT_BINARY_DIR}" ${grpc} "${proto}"
      DEPENDS "${proto}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
    target_sources(${target} PRIVATE ${outputs})
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_definitions(${target} PRIVATE NDEBUG)
  target_compile_options(${target} PRIVATE ${VT_PLAIN_FLAGS})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()

file(GLOB messages RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS vtrain/v1/*.proto)
set(services ${messages})
list(FILTER messages EXCLUDE REGEX "_service")
list(FILTER services INCLUDE REGEX "_service")

vt_generate(vt_proto ${messages})
vt_generate(vt_proto_services ${services})
target_link_libraries(vt_proto_services PUBLIC vt_proto gRPC::grpc++)
vt_generate(vt_proto_state vtrain/state/v1/state.proto)
target_link_libraries(vt_proto_state PUBLIC vt_proto_services)
vt_generate(vt_proto_tensorboard vtrain/tensorboard/v1/event.proto)
