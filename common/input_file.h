#pragma once

#include <unistd.h>

#include <string_view>

#include "common/file_descriptor.h"
#include "common/status.h"

namespace vtrain {

// A child's standard input that, unlike a pipe, takes any size without blocking.
inline absl::StatusOr<FileDescriptor> InputFile(std::string_view bytes) {
  VT_ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Anonymous());
  VT_RETURN_IF_ERROR(file.Write(bytes));
  lseek(file.number(), 0, SEEK_SET);
  return file;
}

}  // namespace vtrain
