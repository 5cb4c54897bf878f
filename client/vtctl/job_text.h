// Jobs as text for people. Whatever came from a user or a server is made printable.
#pragma once

#include <string>
#include <vector>

#include "client/vtctl/terminal.h"
#include "vtrain/v1/job_service.pb.h"

namespace vtrain::vtctl {

// "0:42", "1:02:03".
std::string DurationText(double seconds);
// Local time, or "" if it is not set.
std::string TimeText(const google::protobuf::Timestamp& time);
// "512 B", "1.5 GiB".
std::string BytesText(int64_t bytes);
// To five digits.
std::string NumberText(double number);
// "PSNR 24.31 dB, SSIM 0.812 on 12 held-out clips".
std::string ScoresText(const v1::EvaluationCompleted& evaluation);

std::string JobDetails(const v1::Job& job, const Screen& screen);
std::string JobsTable(const std::vector<v1::Job>& jobs, const Screen& screen);
// What a job that succeeded has made.
std::string JobResults(const v1::Job& job);
std::string ClusterDetails(const v1::GetClusterResponse& cluster, const Screen& screen);

}  // namespace vtrain::vtctl
