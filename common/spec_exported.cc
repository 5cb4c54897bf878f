#include "common/spec_exported.h"

#include <set>
#include <string>

#include <absl/strings/ascii.h>

#include "common/spec_data.h"
#include "common/spec_fields.h"
#include "common/status.h"

namespace vtrain::spec {
namespace {

// It goes into the names of files and metrics.
bool IsPlainName(const std::string& name) {
  constexpr size_t kLongest = 64;
  return name.size() <= kLongest &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

}  // namespace

absl::Status CheckExported(const v1::JobSpec& spec) {
  const v1::Exported& options = spec.exported();
  std::set<std::string> taken{kExportedModel, "val"};
  for (int i = 0; i < options.parts_size(); ++i) {
    const std::string key = IndexKey("exported.parts", i);
    const std::string& name = options.parts(i).name();
    if (!IsPlainName(name)) return Invalid(key, ".name: may hold up to 64 letters, digits and '_'");
    if (!taken.insert(name).second) return Invalid(key, ".name: '", name, "' is taken");
  }
  if (HasValidation(spec.data()) && options.eval_program().empty()) {
    return Invalid(
        "exported.eval_program: is required with data.validation; export the module again in "
        "eval mode");
  }
  if (!HasValidation(spec.data()) && !options.eval_program().empty()) {
    return Invalid("exported.eval_program: has no effect without data.validation");
  }
  if (options.eval_program().empty() && spec.eval().samples() > 0) {
    return Invalid("eval.samples: has no effect without exported.eval_program");
  }
  return absl::OkStatus();
}

}  // namespace vtrain::spec
