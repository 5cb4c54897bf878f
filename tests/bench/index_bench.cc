// What index_bench.py needs from inside vtrain.
//   spec JOB.yaml        prints the binary JobSpec
//   remember JOB.yaml    fills the cache, probing only one of the hard links to each file
//   load JOB.yaml INDEX  does what a worker does with a frozen index, and prints its size
#include <sys/stat.h>

#include <iostream>
#include <map>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/subprocess.h"
#include "tests/support/must.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/index/probe_cache.h"
#include "worker/dataset/index/stamp.h"
#include "worker/dataset/plan/planner.h"
#include "worker/dataset/sources/sources.h"
#include "worker/media/decoder_pool.h"

namespace vtrain::dataset {
namespace {

using test::Must;

void Remember(const v1::Source& source) {
  media::DecoderPool decoders({SiblingProgram("../bin")});
  ProbeCache cache(ProbeCache::DefaultFolder());
  std::map<ino_t, media::Info> probed;
  CHECK_OK(ListSamples(source, {[&](const Sample& sample, const std::string&) {
                         struct stat file{};
                         PCHECK(stat(sample.media.path.c_str(), &file) == 0);
                         media::Info& info = probed[file.st_ino];
                         if (info.frames == 0) info = Must(decoders.Probe(sample.media));
                         cache.Remember(sample.media, Must(StampOf(sample.media)), info);
                         return cache.status();
                       }}));
}

void Main(const std::vector<std::string>& words) {
  const v1::JobSpec spec = Must(spec::Resolve(Must(spec::Load(words.at(1))).spec));
  if (words[0] == "spec") {
    std::cout << spec.SerializeAsString();
  } else if (words[0] == "remember") {
    Remember(spec.data().train(0));
  } else {
    const Catalog catalog = Must(Catalog::Read(words.at(2)));
    const auto planner = Must(Planner::Create(spec, catalog.items()));
    CHECK(!planner->At(0, 0).clips.empty());
    std::cout << catalog.items().size();
  }
}

}  // namespace
}  // namespace vtrain::dataset

int main(int argc, char** argv) { vtrain::dataset::Main({argv + 1, argv + argc}); }
