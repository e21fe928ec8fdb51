// The statistics of libtorch's CUDA allocator. It needs libc10 alone, and no CUDA header.

#include <c10/core/CachingDeviceAllocator.h>

#include <cstdio>

namespace {

// These two are mirrored in src/cuda.rs.
struct Statistics {
  uint64_t allocated;
  uint64_t reserved;
  uint64_t peak;
};

struct Message {
  char text[256];
};

// No exception may reach Rust, so a failure is `false` and a message.
template <typename Use>
bool with_allocator(Message* error, Use use) noexcept {
  auto fail = [&](const char* cause) {
    std::snprintf(error->text, sizeof error->text, "%s", cause);
    return false;
  };
  try {
    // Where there is none, `getDeviceAllocator` would ask the user to report a bug to PyTorch.
    auto* allocator = dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(c10::kCUDA));
    if (allocator == nullptr) {
      return fail("libtorch was built or linked without CUDA");
    }
    if (!allocator->initialized()) {
      return fail("libtorch could not start CUDA");
    }
    use(*allocator);
    return true;
  } catch (const c10::Error& thrown) {
    return fail(thrown.what_without_backtrace());
  } catch (const std::exception& thrown) {
    return fail(thrown.what());
  }
}

}  // namespace

extern "C" bool memtrace_tch_read(int8_t device, Statistics* read, Message* error) noexcept {
  return with_allocator(error, [&](c10::DeviceAllocator& allocator) {
    constexpr auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    const auto statistics = allocator.getDeviceStats(device);
    read->allocated = statistics.allocated_bytes[all].current;
    read->reserved = statistics.reserved_bytes[all].current;
    read->peak = statistics.allocated_bytes[all].peak;
  });
}

extern "C" bool memtrace_tch_reset_peak(int8_t device, Message* error) noexcept {
  return with_allocator(error, [&](auto& allocator) { allocator.resetPeakStats(device); });
}
