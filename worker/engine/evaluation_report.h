#pragma once

#include <string>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/engine/evaluator.h"

namespace vtrain::engine {

// JSON that holds each score with all that it depends on, since those settings may change when a
// run resumes, and differ between the programs that people compare.
std::string EvaluationReport(const v1::JobSpec& spec, int64_t step, const EvaluationResult& result);

}  // namespace vtrain::engine
