// The ATen operators that a program may call. They compute on tensors and do nothing else. Left
// out are those that touch files, print or call out, those that reach a tensor's storage (which is
// shared with other parameters here), and those that skip checks of their indices.
#pragma once

#include <optional>
#include <string_view>

namespace vtrain::program {

// What a job's 16-bit precision means for an operator's fp32 arguments.
enum class Numerics {
  kReduced,  // They are cast down.
  kFull,     // They are in fp32.
  kUniform,  // They stay in 16 bits if all of them are.
  kMixed,    // They stay as they are.
};

// `name` is like "add" or "add_", and stands for all overloads. Nothing if it is not allowed.
std::optional<Numerics> Allowed(std::string_view name);

}  // namespace vtrain::program
