#include "common/spec_eval.h"

#include "common/spec_data.h"
#include "common/status.h"

namespace vtrain::spec {

v1::Clip HeldOutClip(const v1::JobSpec& spec) {
  v1::Clip clip = spec.data().clip();
  if (spec.eval().has_frames()) clip.set_frames(spec.eval().frames());
  return clip;
}

v1::Data HeldOutData(const v1::JobSpec& spec) {
  v1::Data data = spec.data();
  *data.mutable_clip() = HeldOutClip(spec);
  return data;
}

absl::Status CheckEval(const v1::JobSpec& spec) {
  const bool validates = HasValidation(spec.data());
  if (spec.eval().train_clips() > 0 && !validates) {
    return Invalid("eval.train_clips: needs data.validation, with whose scores theirs compare");
  }
  if (!spec.eval().has_frames()) return absl::OkStatus();
  if (!validates) return Invalid("eval.frames: has no effect without data.validation");
  if (spec.data().has_bucket_config()) {
    return Invalid("eval.frames: with data.bucket_config, that is what data.clip.frames sets");
  }
  return absl::OkStatus();
}

}  // namespace vtrain::spec
