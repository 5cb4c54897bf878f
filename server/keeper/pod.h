#pragma once

namespace vtrain::server {

// `vt-keeper pod`, the command of a worker pod: it runs that pod's share of the ranks. Returns 0
// only if all have finished the job.
int KeepPod(int argc, char** argv);

}  // namespace vtrain::server
