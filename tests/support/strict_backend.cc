#include "tests/support/strict_backend.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <ATen/CPUGeneratorImpl.h>
#include <gtest/gtest.h>

namespace vtrain::test {
namespace {

enum class Kind { kSum, kSumOfShare, kGather };

struct Offer {
  Kind kind;
  at::Tensor values;
};

// One rank runs at a time, and hands over only inside wait(). That lets each have its own state of
// the default generator, as a process would.
struct World {
  std::mutex turn;
  std::condition_variable_any changed;
  // By group, then rank, in order.
  std::map<std::string, std::vector<std::vector<Offer>>> offers;
};

thread_local World* own_world = nullptr;
thread_local int64_t started = 0;
thread_local int64_t finished = 0;

// The same memory as a flat CPU tensor. It keeps the backend out of a fake device's count of reads.
at::Tensor OnHost(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_contiguous() && tensor.storage().nbytes() >= tensor.nbytes());
  return at::from_blob(tensor.data_ptr(), {tensor.numel()}, tensor.options().device(at::kCPU));
}

bool SameBits(const at::Tensor& a, const at::Tensor& b) {
  return a.view(at::kByte).equal(b.view(at::kByte));
}

// Floats get a signalling NaN, because any arithmetic on one changes its bits.
at::Tensor Poison(const at::Tensor& like) {
  at::Tensor poison = at::empty_like(like);
  if (like.scalar_type() == at::kFloat) {
    poison.view(at::kInt).fill_(0x7fa00000);
  } else {
    poison.view(at::kByte).fill_(0xff);
  }
  return poison;
}

class Deferred final : public c10d::Work {
 public:
  // `busy` is all that the collective may write, and holds `output`.
  Deferred(World& world, const std::string& group, int rank, Kind kind, at::Tensor input,
           at::Tensor busy, at::Tensor output)
      : world_(world),
        offers_(world.offers.at(group)),
        rank_(rank),
        number_(offers_[rank].size()),
        input_(std::move(input)),
        busy_(std::move(busy)),
        output_(std::move(output)) {
    ++started;
    offers_[rank].push_back({kind, OnHost(input_).clone()});
    OnHost(busy_).copy_(Poison(OnHost(busy_)));
    world_.changed.notify_all();
  }

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    AwaitOtherRanks();
    const Offer& own = offers_[rank_][number_];
    TORCH_CHECK(SameBits(OnHost(busy_), Poison(OnHost(busy_))) &&
                    (input_.is_same(busy_) || SameBits(OnHost(input_), own.values)),
                "a tensor was written during collective ", number_);
    std::vector<at::Tensor> all;
    for (const std::vector<Offer>& of_rank : offers_) {
      const Offer& other = of_rank[number_];
      TORCH_CHECK(other.kind == own.kind && other.values.sizes() == own.values.sizes() &&
                      other.values.dtype() == own.values.dtype(),
                  "the ranks disagree about collective ", number_);
      all.push_back(other.values);
    }
    at::Tensor result = own.kind == Kind::kGather ? at::cat(all) : at::stack(all).sum(0);
    if (own.kind == Kind::kSumOfShare) result = result.chunk(std::ssize(all))[rank_];
    OnHost(output_).copy_(result);
    ++finished;
    return true;
  }

 private:
  void AwaitOtherRanks() {
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const at::Tensor state = generator.get_state();
    const bool complete = world_.changed.wait_for(world_.turn, std::chrono::seconds(60), [&] {
      return std::ranges::all_of(offers_, [&](const auto& own) { return own.size() > number_; });
    });
    generator.set_state(state);
    TORCH_CHECK(complete, "a rank never started collective ", number_);
  }

  World& world_;
  std::vector<std::vector<Offer>>& offers_;
  int rank_;
  size_t number_;
  at::Tensor input_, busy_, output_;
};

class StrictBackend final : public c10d::Backend {
 public:
  StrictBackend(World& world, std::string name, int rank, int size)
      : Backend(rank, size), world_(world), name_(std::move(name)) {
    world_.offers[name_].resize(size);
  }

  const std::string getBackendName() const override { return "strict"; }

  c10::intrusive_ptr<c10d::Work> allreduce(std::vector<at::Tensor>& tensors,
                                           const c10d::AllreduceOptions& /*options*/) override {
    return Start(Kind::kSum, tensors.at(0), tensors[0], tensors[0]);
  }
  c10::intrusive_ptr<c10d::Work> _reduce_scatter_base(
      at::Tensor& output, at::Tensor& input,
      const c10d::ReduceScatterOptions& /*options*/) override {
    TORCH_CHECK(output.is_alias_of(input) && output.numel() * getSize() == input.numel());
    return Start(Kind::kSumOfShare, input, input, output);
  }
  c10::intrusive_ptr<c10d::Work> _allgather_base(
      at::Tensor& output, at::Tensor& input, const c10d::AllgatherOptions& /*options*/) override {
    TORCH_CHECK(output.dtype() == input.dtype() && output.numel() == input.numel() * getSize());
    return Start(Kind::kGather, input, output, output);
  }

 private:
  c10::intrusive_ptr<c10d::Work> Start(Kind kind, const at::Tensor& input, const at::Tensor& busy,
                                       const at::Tensor& output) {
    TORCH_CHECK(std::this_thread::get_id() == thread_, "a collective began on another thread");
    return c10::make_intrusive<Deferred>(world_, name_, getRank(), kind, input, busy, output);
  }

  World& world_;
  std::string name_;
  std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace

void RunRanksStrictly(int size, at::Device device,
                      const std::function<void(const parallel::Group&)>& body) {
  World world;
  const auto connect = [&](const std::string& name, int rank, int ranks) {
    return c10::make_intrusive<StrictBackend>(world, name, rank, ranks);
  };
  std::vector<std::jthread> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&, rank] {
      const std::scoped_lock turn(world.turn);
      own_world = &world;
      try {
        body({connect, "all", rank, size, device});
        EXPECT_EQ(finished, started) << "rank " << rank << " did not wait for every collective";
      } catch (const std::exception& error) {
        ADD_FAILURE() << "rank " << rank << ": " << error.what();
      }
    });
  }
  ranks.clear();
  for (const auto& [name, offers] : world.offers) {
    for (const auto& own : offers) EXPECT_EQ(own.size(), offers[0].size()) << name;
  }
}

void LetOtherRanksRun() {
  if (own_world == nullptr) return;
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor state = generator.get_state();
  own_world->changed.wait_for(own_world->turn, std::chrono::microseconds(100));
  generator.set_state(state);
}

int64_t CollectivesStarted() { return started; }

}  // namespace vtrain::test
