#include "worker/dataset/plan/packer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <absl/log/check.h>
#include <nlohmann/json.hpp>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::dataset {

using Groups = PackRules::Groups;

Packer::Packer(const PackRules& rules)
    : rules_(&rules), turns_(rules.streams().tasks()), drawn_(rules.streams().tasks().size()) {}

int64_t Packer::Enough() const {
  const v1::Packing& packing = rules_->packing();
  return packing.has_enough_tokens() ? std::min(packing.enough_tokens(), packing.max_tokens())
                                     : packing.max_tokens();
}

// A sample that is too long does not cost its task a turn.
void Packer::Draw(int32_t task) {
  constexpr size_t kExamples = 3;
  const TaskStreams& streams = rules_->streams();
  // That spans a whole epoch. Lengths vary with the key, so even then none may have fitted.
  for (int64_t left = 2 * streams.ClipsPerEpoch(task); left > 0; --left, progress::Tick()) {
    const int64_t number = drawn_[task]++;
    const Sized one = rules_->Measure(streams.At(task, number));
    if (rules_->Fits(one)) return buffer_.push_back({number, one});
    ++oversize_.files;
    std::vector<int64_t>& examples = oversize_.examples;
    if (examples.size() < kExamples && std::ranges::count(examples, one.clip.item) == 0) {
      examples.push_back(one.clip.item);
    }
  }
  buffer_.push_back({rules_->ShortestNumber(task), rules_->Shortest(task)});
}

void Packer::Refill() {
  while (HasRoom()) Draw(turns_.Take());
}

void Packer::Move(size_t place, Pack& pack) {
  pack.tokens += pack.samples.emplace_back(buffer_[place].sample).tokens;
  buffer_.erase(buffer_.begin() + static_cast<int64_t>(place));
}

Pack Packer::Next() {
  Pack pack;
  Refill();
  Move(0, pack);
  AddMandatory(pack);
  while (pack.tokens < Enough()) {
    Refill();
    const std::vector<size_t> places = ChooseFilling(pack.tokens);
    if (places.empty()) break;
    for (const size_t place : places) Move(place, pack);
  }
  return pack;
}

void Packer::AddMandatory(Pack& pack) {
  Groups unmet = rules_->mandatory() & ~rules_->Meets(pack.samples.front().clip.task);
  while (unmet != 0) {
    const Sized one = Meet(Groups{1} << std::countr_zero(unmet), unmet,
                           rules_->packing().max_tokens() - pack.tokens);
    pack.samples.push_back(one);
    pack.tokens += one.tokens;
    unmet &= ~rules_->Meets(one.clip.task);
  }
}

Sized Packer::Meet(Groups group, Groups unmet, int64_t room) {
  constexpr int kExtraTries = 32;
  const auto meets = [&](int32_t task) { return (rules_->Meets(task) & group) != 0; };
  const auto serves = [&](const Sized& one) {
    const Groups rest = unmet & ~rules_->Meets(one.clip.task);
    return meets(one.clip.task) && one.whole_tokens + rules_->Reserve(rest, reserves_) <= room;
  };
  for (size_t place = 0; place < buffer_.size() || HasRoom(); ++place) {
    if (place == buffer_.size()) Draw(turns_.Take(meets));
    const Sized one = buffer_[place].sample;
    if (!serves(one)) continue;
    buffer_.erase(buffer_.begin() + static_cast<int64_t>(place));
    return one;
  }
  // Drawing on would overflow the buffer with long samples, so a short one is seen once more.
  const TaskStreams& streams = rules_->streams();
  const RandomKey key = streams.key().With("extra").With(extras_++);
  std::vector<int32_t> tasks;
  for (int32_t task = 0; task < streams.tasks().size(); ++task) {
    if (serves(rules_->Shortest(task))) tasks.push_back(task);
  }
  CHECK(!tasks.empty());  // Its room was reserved.
  const int32_t task = tasks[key.Below(std::ssize(tasks))];
  for (int attempt = 0; attempt < kExtraTries; ++attempt) {
    const Sized one = rules_->Measure(streams.Any(task, key.With(attempt)));
    if (rules_->Fits(one) && serves(one)) return one;
  }
  return rules_->Shortest(task);
}

// Takes the longest that fit, one after another. If that leaves a gap, it starts with a shorter
// one.
std::vector<size_t> Packer::ChooseFilling(int64_t tokens) const {
  constexpr size_t kStarts = 64;
  const int64_t most = rules_->packing().max_tokens(), enough = Enough();
  const auto length = [&](size_t place) { return buffer_[place].sample.tokens; };
  std::vector<size_t> fitting;
  for (size_t place = 0; place < buffer_.size(); ++place) {
    if (tokens + length(place) <= most) fitting.push_back(place);
  }
  std::ranges::stable_sort(fitting, std::greater(), length);
  std::vector<size_t> best;
  int64_t best_total = tokens;
  for (size_t start = 0; start < std::min(fitting.size(), kStarts); ++start) {
    std::vector<size_t> chosen;
    int64_t total = tokens;
    for (size_t i = start; i < fitting.size() && total < enough; ++i) {
      if (total + length(fitting[i]) > most) continue;
      total += length(fitting[i]);
      chosen.push_back(fitting[i]);
    }
    if (total <= best_total) continue;
    best = std::move(chosen);
    best_total = total;
    // Anything closer is not worth the short samples that it would use up.
    if (best_total >= enough - enough / 100) break;
  }
  std::ranges::sort(best, std::greater());
  return best;
}

std::string Packer::State() const {
  nlohmann::json state{{"drawn", drawn_},
                       {"due", turns_.due},
                       {"buffer", nlohmann::json::array()},
                       {"extras", extras_},
                       {"oversize", oversize_.files},
                       {"oversize_examples", oversize_.examples}};
  for (const Waiting& one : buffer_) state["buffer"].push_back({one.sample.clip.task, one.number});
  return state.dump();
}

absl::Status Packer::Restore(std::string_view state) try {
  const TaskStreams& streams = rules_->streams();
  const nlohmann::json saved = nlohmann::json::parse(state);
  for (size_t task = 0; task < std::min(drawn_.size(), saved.at("drawn").size()); ++task) {
    drawn_[task] = saved.at("drawn").at(task);
    turns_.due[task] = saved.at("due").at(task);
  }
  for (const nlohmann::json& entry : saved.at("buffer")) {
    const int32_t task = entry.at(0);
    const int64_t number = entry.at(1);
    if (task >= streams.tasks().size()) continue;
    const Sized one = rules_->Measure(streams.At(task, number));
    if (rules_->Fits(one)) buffer_.push_back({number, one});
  }
  extras_ = saved.at("extras");
  oversize_.files = saved.at("oversize");
  for (const int64_t item : saved.at("oversize_examples")) {
    if (item < std::ssize(streams.catalog().items())) oversize_.examples.push_back(item);
  }
  return absl::OkStatus();
} catch (const nlohmann::json::exception& error) {
  return Damaged("the checkpoint's cursor.packing cannot be read: ", error.what());
}

}  // namespace vtrain::dataset
