// A CUDA allocator for two devices that keeps libtorch's books, and holds no memory.

#include <c10/core/CachingDeviceAllocator.h>

#include <mutex>

namespace {

using c10::CachingDeviceAllocator::DeviceStats;

constexpr int64_t kSegmentBytes = 20 << 20;
constexpr auto kAll = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);

struct StandIn final : c10::DeviceAllocator {
  void change(c10::DeviceIndex device, int64_t bytes) {
    std::lock_guard<std::mutex> lock(mutex);
    auto& allocated = of(device).allocated_bytes[kAll];
    auto& reserved = of(device).reserved_bytes[kAll];
    bytes < 0 ? allocated.decrease(-bytes) : allocated.increase(bytes);
    while (reserved.current < allocated.current) {
      reserved.increase(kSegmentBytes);
    }
  }

  bool initialized() override { return true; }

  DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    std::lock_guard<std::mutex> lock(mutex);
    return of(device);
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    std::lock_guard<std::mutex> lock(mutex);
    of(device).allocated_bytes[kAll].reset_peak();
  }

  c10::DataPtr allocate(size_t) override { TORCH_CHECK(false, "the stand-in has no memory"); }
  void copy_data(void*, const void*, size_t) const override {}
  void emptyCache(c10::MempoolId_t) override {}
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  void resetAccumulatedStats(c10::DeviceIndex) override {}

  DeviceStats& of(c10::DeviceIndex device) {
    TORCH_CHECK(device < 2, "Invalid device argument ", int{device});
    return devices[device];
  }

  std::mutex mutex;
  DeviceStats devices[2];
};

StandIn stand_in;

}  // namespace

// With the highest priority, or a CUDA build of libtorch would keep its own.
extern "C" void stand_in_install() noexcept { c10::SetAllocator(c10::kCUDA, &stand_in, UINT8_MAX); }

extern "C" void stand_in_change(int8_t device, int64_t bytes) noexcept {
  stand_in.change(device, bytes);
}
