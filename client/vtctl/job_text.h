// Jobs as text for people. Whatever came from a user or a server is made printable.
#pragma once

#include <string>
#include <vector>

#include "vtrain/v1/job.pb.h"

namespace vtrain::vtctl {

// "0:42", "1:02:03".
std::string DurationText(double seconds);
// "PSNR 24.31 dB, SSIM 0.812 on 12 held-out clips".
std::string ScoresText(const v1::EvaluationCompleted& evaluation);

std::string JobDetails(const v1::Job& job);
std::string JobsTable(const std::vector<v1::Job>& jobs);
// What a job that succeeded has made.
std::string JobResults(const v1::Job& job);

}  // namespace vtrain::vtctl
