// Reports on data as text for people. Names and captions are made printable.
#pragma once

#include <string>

#include "client/vtctl/terminal.h"
#include "vtrain/v1/data_report.pb.h"

namespace vtrain::vtctl {

inline constexpr int kProblemsShown = 20;

// The report's files are the first of those that have a problem.
std::string ReportText(const v1::DataReport& report, const Screen& screen);
std::string PreviewText(const v1::DataPreview& preview, const Screen& screen);

}  // namespace vtrain::vtctl
