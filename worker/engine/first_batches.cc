#include "worker/engine/first_batches.h"

#include <limits>
#include <utility>

#include "common/status.h"
#include "worker/data/loader.h"
#include "worker/engine/feed.h"

namespace vtrain::engine {

struct FirstBatches::Open {
  explicit Open(const FirstBatches& owner)
      : decoders(DecodingOf(owner.spec_.data(), owner.programs_)),
        reader(owner.catalog_, decoders, /*cache_bytes=*/0),
        bad_files(std::ssize(owner.catalog_.items()), owner.spec_.data().max_bad_share()),
        loader(*owner.planner_, reader, bad_files,
               {.steps = std::numeric_limits<int32_t>::max(),
                .micro_batches = owner.spec_.train().micro_batches(),
                .ranks = owner.spec_.train().micro_batches()}) {}
  ~Open() { decoders.Cancel(); }

  media::DecoderPool decoders;
  data::ClipReader reader;
  data::BadFiles bad_files;
  data::Loader loader;
};

FirstBatches::FirstBatches(const v1::JobSpec& spec, std::filesystem::path index,
                           std::filesystem::path programs)
    : spec_(spec), index_(std::move(index)), programs_(std::move(programs)) {}

FirstBatches::~FirstBatches() = default;

absl::StatusOr<data::Batch> FirstBatches::Next() {
  if (!open_) {
    VT_ASSIGN_OR_RETURN(catalog_, dataset::Catalog::Read(index_));
    VT_ASSIGN_OR_RETURN(planner_, dataset::Planner::Create(spec_, catalog_.items()));
    open_ = std::make_unique<Open>(*this);
  }
  VT_ASSIGN_OR_RETURN(data::Loader::Step step, open_->loader.Next());
  return std::move(step.batches.front());
}

}  // namespace vtrain::engine
