// What the kinds of task of the `unified` recipe have in common.
#pragma once

#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "vtrain/v1/unified.pb.h"

namespace vtrain::spec {

inline bool IsUnderstanding(v1::TaskKind kind) {
  return kind == v1::TASK_KIND_IMAGE_TO_TEXT || kind == v1::TASK_KIND_VIDEO_TO_TEXT;
}

inline bool IsEdit(v1::TaskKind kind) {
  return kind == v1::TASK_KIND_IMAGE_EDIT || kind == v1::TASK_KIND_VIDEO_EDIT;
}

inline bool IsImage(v1::TaskKind kind) {
  return kind == v1::TASK_KIND_TEXT_TO_IMAGE || kind == v1::TASK_KIND_IMAGE_EDIT ||
         kind == v1::TASK_KIND_IMAGE_TO_TEXT;
}

// As specs write it: `text_to_image`.
inline std::string KindName(v1::TaskKind kind) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::TaskKind_Name(kind), "TASK_KIND_"));
}

inline std::string GroupOf(const v1::Task& task) {
  return task.group().empty() ? KindName(task.kind()) : task.group();
}

// Whether a sample of the task meets an entry of `packing.mandatory`.
inline bool Meets(const v1::Task& task, std::string_view mandatory) {
  return mandatory == GroupOf(task) ||
         mandatory == (IsUnderstanding(task.kind()) ? "understanding" : "generation");
}

}  // namespace vtrain::spec
