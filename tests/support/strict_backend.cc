#include "tests/support/strict_backend.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace vtrain::test {
namespace {

thread_local int64_t started = 0;
thread_local int64_t finished = 0;

// Each rank's contribution to each collective, in order.
class Exchange {
 public:
  explicit Exchange(int size) : offers_(size) {}

  void Offer(int rank, at::Tensor tensor) {
    const std::scoped_lock lock(mutex_);
    offers_[rank].push_back(std::move(tensor));
    changed_.notify_all();
  }

  at::Tensor Sum(int64_t collective) {
    std::unique_lock lock(mutex_);
    const bool complete = changed_.wait_for(lock, std::chrono::seconds(60), [&] {
      return std::ranges::all_of(offers_,
                                 [&](const auto& own) { return std::ssize(own) > collective; });
    });
    TORCH_CHECK(complete, "a rank never started collective ", collective);
    at::Tensor sum = at::zeros_like(offers_[0][collective]);
    for (const std::vector<at::Tensor>& own : offers_) {
      TORCH_CHECK(own[collective].sizes() == sum.sizes() && own[collective].dtype() == sum.dtype(),
                  "the ranks disagree about collective ", collective);
      sum += own[collective];
    }
    return sum;
  }

  void ExpectEqualCounts() const {
    for (const auto& own : offers_) EXPECT_EQ(own.size(), offers_[0].size());
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::vector<at::Tensor>> offers_;
};

// The same memory as a CPU tensor. It keeps the backend out of a fake device's count of reads.
at::Tensor OnHost(const at::Tensor& tensor) {
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.options().device(at::kCPU));
}

// Floats get a signalling NaN, because any arithmetic on one changes its bits.
at::Tensor Poison(const at::Tensor& like) {
  at::Tensor poison = at::empty_like(like);
  if (like.scalar_type() == at::kFloat) {
    poison.view(at::kInt).fill_(0x7fa00000);
  } else {
    poison.flatten().view(at::kByte).fill_(0xff);
  }
  return poison;
}

class DeferredSum final : public c10d::Work {
 public:
  DeferredSum(Exchange& exchange, int rank, at::Tensor tensor)
      : exchange_(exchange), tensor_(std::move(tensor)), collective_(started++) {
    const at::Tensor host = OnHost(tensor_);
    exchange_.Offer(rank, host.clone());
    host.copy_(Poison(host));
  }

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    const at::Tensor host = OnHost(tensor_);
    TORCH_CHECK(host.flatten().view(at::kByte).equal(Poison(host).flatten().view(at::kByte)),
                "a tensor was written during collective ", collective_);
    host.copy_(exchange_.Sum(collective_));
    ++finished;
    return true;
  }

 private:
  Exchange& exchange_;
  at::Tensor tensor_;
  int64_t collective_;
};

class StrictBackend final : public c10d::Backend {
 public:
  StrictBackend(int rank, int size, Exchange& exchange)
      : Backend(rank, size), exchange_(exchange) {}

  c10::intrusive_ptr<c10d::Work> allreduce(std::vector<at::Tensor>& tensors,
                                           const c10d::AllreduceOptions& /*options*/) override {
    TORCH_CHECK(std::this_thread::get_id() == thread_, "a collective began on another thread");
    TORCH_CHECK(tensors.size() == 1 && tensors[0].is_contiguous());
    return c10::make_intrusive<DeferredSum>(exchange_, getRank(), tensors[0]);
  }

 private:
  Exchange& exchange_;
  std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace

void RunRanksStrictly(int size, at::Device device,
                      const std::function<void(const parallel::Group&)>& body) {
  Exchange exchange(size);
  std::vector<std::jthread> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&, rank] {
      try {
        body({c10::make_intrusive<StrictBackend>(rank, size, exchange), device});
        EXPECT_EQ(finished, started) << "rank " << rank << " did not wait for every collective";
      } catch (const std::exception& error) {
        ADD_FAILURE() << "rank " << rank << ": " << error.what();
      }
    });
  }
  ranks.clear();
  exchange.ExpectEqualCounts();
}

int64_t CollectivesStarted() { return started; }

}  // namespace vtrain::test
