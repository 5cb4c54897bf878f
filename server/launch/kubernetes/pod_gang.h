#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/launch/kubernetes/object_states.h"

namespace vtrain::server::kubernetes {

struct Patience {
  Clock::duration placement = std::chrono::minutes(15);  // Until all of a gang's pods run.
  Clock::duration lost_pod = std::chrono::seconds(30);   // For a killed pod's machine to say so.
};

// Decides from what is seen of one attempt's Job and pods when to end them, and how they ended. It
// has no clock and no effects.
class PodGang {
 public:
  PodGang(Gang gang, int pods, Patience patience)
      : gang_(std::move(gang)), size_(pods), patience_(patience) {}

  // Nothing, if the Job is not there.
  void SeeJob(const std::optional<JobState>& job);
  // With `all`, the pods that are not among them are gone.
  void SeePods(const std::vector<Json>& pods, bool all);
  void SeePodGone(const Json& pod);
  // Why the Job, its Secret or its pods cannot be created, or "".
  void SetObstacle(std::string obstacle) { obstacle_ = std::move(obstacle); }
  // For an obstacle that no retry would clear.
  void GiveUp(std::string obstacle);

  // The workers have been told to save and stop, as far as they run.
  void Stop() { withdrawn_ |= !placed_; }
  void Kill();
  // Call it often. `blindness` says why what was seen may be out of date, or is "".
  void Advance(Clock::time_point now, const std::string& blindness);

  const Gang& gang() const { return gang_; }
  const std::optional<JobState>& job() const { return job_; }
  bool lacks_pods() const { return !placed_ && job_ && std::ssize(pods_) < size_; }
  // The Job should be deleted, or not be created.
  bool withdrawn() const { return withdrawn_; }
  bool killing() const { return killing_; }
  std::vector<std::string> PodsToKill() const;
  const std::optional<GangExit>& exit() const { return exit_; }

 private:
  PodState Read(const Json& pod) const;
  void NoteExplanation();
  void NoteCause();
  void AwaitPlacement(Clock::duration passed, const std::string& blindness);
  std::string Hindrance() const;
  std::optional<Clock::duration> GraceOfSurvivors() const;
  bool AwaitsLastPhase() const;
  bool Over() const;
  GangExit Conclude() const;

  Gang gang_;
  int size_;
  Patience patience_;
  std::optional<JobState> job_;
  bool job_seen_ = false;
  std::map<std::string, PodState> pods_;  // By name, also those that are gone.
  std::string obstacle_;
  bool placed_ = false, withdrawn_ = false, killing_ = false;
  std::set<std::string> doomed_;  // The pods that lived when the killing began.
  // Whichever came first: a failure, whose story the ranks tell, or a problem. An explanation
  // replaces either, and stands.
  bool cause_known_ = false, explained_ = false;
  std::string problem_;
  bool blameless_ = false, timed_out_ = false, hopeless_ = false;
  // Deadlines count only the time in which the cluster could be seen.
  std::optional<Clock::time_point> last_advance_;
  Clock::duration waited_{}, ending_for_{}, killed_for_{}, settling_for_{};
  std::optional<GangExit> exit_;
};

}  // namespace vtrain::server::kubernetes
