# Protobuf keeps comments only in a descriptor set, not in generated code.
file(GLOB protos CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/proto/vtrain/v1/*.proto")
add_custom_command(OUTPUT job_spec.binpb
  COMMAND protobuf::protoc "-I${PROJECT_SOURCE_DIR}/proto" --include_imports --include_source_info
          -ojob_spec.binpb vtrain/v1/job_spec.proto
  DEPENDS ${protos})

add_executable(spec_reference job_spec.binpb)
vt_configure(spec_reference DEPS vt_common)
