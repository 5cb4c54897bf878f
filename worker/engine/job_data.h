// From a spec's `data` section to catalogs. Errors start with the key at fault.
#pragma once

#include <functional>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/data/catalog.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

struct Catalogs {
  data::Catalog train;
  data::Catalog validation;
};

// Checks that every source has a usable video, without indexing all of them.
absl::Status CheckData(const v1::Data& data);

// A new run indexes its training videos and freezes the result in its folder; a resumed one reads
// that, so that files added since cannot change what a step holds.
absl::StatusOr<Catalogs> PrepareCatalogs(const v1::Data& data, const checkpoint::Attempt& attempt,
                                         bool resuming, report::EventSink& events,
                                         const std::function<bool()>& cancelled);

}  // namespace vtrain::engine
