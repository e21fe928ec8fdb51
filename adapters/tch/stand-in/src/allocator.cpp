// A CUDA allocator for two devices that keeps libtorch's books, and holds no memory.

#include <c10/core/CachingDeviceAllocator.h>

#include <mutex>

namespace {

using c10::CachingDeviceAllocator::DeviceStats;

constexpr int64_t kSegmentBytes = 20 << 20;
constexpr int64_t kCardBytes = 1 << 30;
constexpr auto kAll = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);

struct StandIn final : c10::DeviceAllocator {
  // It reports as libtorch's own does: with its lock held, and the books as they then stand.
  void change(c10::DeviceIndex device, void* block, int64_t bytes) {
    std::lock_guard<std::mutex> lock(mutex);
    auto& allocated = of(device).allocated_bytes[kAll];
    auto& reserved = of(device).reserved_bytes[kAll];
    if (bytes > kCardBytes) {
      return c10::reportOutOfMemoryToProfiler(bytes, allocated.current, reserved.current, {c10::kCUDA, device});
    }
    bytes < 0 ? allocated.decrease(-bytes) : allocated.increase(bytes);
    while (reserved.current < allocated.current) {
      reserved.increase(kSegmentBytes);
    }
    c10::reportMemoryUsageToProfiler(block, bytes, allocated.current, reserved.current, {c10::kCUDA, device});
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

extern "C" void stand_in_change(int8_t device, size_t address, int64_t bytes) noexcept {
  stand_in.change(device, reinterpret_cast<void*>(address), bytes);
}

// Has the thread's profiler keep what libtorch says that it has allocated on the CPU.
struct Counter final : c10::MemoryReportingInfoBase {
  void reportMemoryUsage(void*, int64_t, size_t allocated, size_t, c10::Device) override {
    now = allocated;
    peak = std::max(peak, allocated);
  }
  bool memoryProfilingEnabled() const override { return true; }

  size_t now = 0, peak = 0;
};

extern "C" void stand_in_count(void (*work)(void*), void* argument, size_t (*counted)[2]) noexcept {
  auto counter = std::make_shared<Counter>();
  c10::DebugInfoGuard guard(c10::DebugInfoKind::PROFILER_STATE, counter);
  work(argument);
  (*counted)[0] = counter->now;
  (*counted)[1] = counter->peak;
}
