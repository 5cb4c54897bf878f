// The series that need no history.
#pragma once

#include "server/jobs/bulletin.h"
#include "server/metrics/scrape.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::server {

Scrape::Labels LabelsOf(const v1::Job& job);
void WriteSummary(Scrape& scrape, const v1::Job& job);
void WriteRanks(Scrape& scrape, const v1::Job& job, const Heartbeats& heartbeats);

}  // namespace vtrain::server
