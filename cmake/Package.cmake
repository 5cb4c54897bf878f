# Installs the client library as the CMake package `vtrain`, with the target vtrain::client.
include(CMakePackageConfigHelpers)

# Each program is a component of its own, and this one goes with any of them.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME common)

set_target_properties(vt_client PROPERTIES EXPORT_NAME client)
target_compile_features(vt_client INTERFACE cxx_std_20)
# A program must mangle Abseil's templates as the library did; see Targets.cmake.
set(recent_clang "$<AND:$<CXX_COMPILER_ID:Clang>,$<VERSION_GREATER:$<CXX_COMPILER_VERSION>,18>>")
target_compile_options(vt_client INTERFACE
  "$<INSTALL_INTERFACE:$<${recent_clang}:-fclang-abi-compat=17>>")
# An older compiler must link with the libstdc++ that lies beside gRPC, not with its own.
target_link_directories(vt_client INTERFACE "$<INSTALL_INTERFACE:$<TARGET_FILE_DIR:gRPC::grpc++>>")

# Programs write <vtrain/client/job_client.h>, and the headers name each other as "client/...".
install(TARGETS vt_client vt_common vt_proto vt_proto_services EXPORT vtrain
        ARCHIVE DESTINATION lib INCLUDES DESTINATION include include/vtrain)
install(FILES client/config.h client/connection.h client/download.h client/job_client.h
        DESTINATION include/vtrain/client)
install(FILES common/job_state.h common/spec_loader.h common/spec_rules.h common/spec_writer.h
        DESTINATION include/vtrain/common)
install(DIRECTORY "${PROJECT_BINARY_DIR}/proto/vtrain/v1" DESTINATION include/vtrain
        FILES_MATCHING PATTERN "*.h" PATTERN "worker_service.*" EXCLUDE)

install(EXPORT vtrain NAMESPACE vtrain:: FILE vtrainTargets.cmake DESTINATION lib/cmake/vtrain)
configure_file(cmake/vtrainConfig.cmake.in vtrainConfig.cmake @ONLY)
write_basic_package_version_file(vtrainConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/vtrainConfig.cmake"
              "${PROJECT_BINARY_DIR}/vtrainConfigVersion.cmake" DESTINATION lib/cmake/vtrain)

install(DIRECTORY deploy/slurm deploy/systemd DESTINATION share/vtrain USE_SOURCE_PERMISSIONS)
install(FILES LICENSE DESTINATION share/vtrain)
