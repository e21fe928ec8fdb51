// Hears of each tensor that libtorch's allocators hand out, on the CPU and on CUDA.
//
// They report to a profiler, which libtorch keeps for each thread. One of our own would miss a
// tensor that is dropped on any other thread, and would take the place of PyTorch's. So this file
// defines the three functions that they report through. The program's definitions come before
// libc10's, and pass each call on.

#include <c10/core/CPUAllocator.h>

#include <atomic>

namespace {

// `bytes` is negative for a free, and `block` is null for a request that failed. `ordinal` is -1 on
// the CPU. It is mirrored in src/tensors.rs.
using Listener = void (*)(void* block, int64_t bytes, uint64_t reserved, int8_t ordinal);

std::atomic<Listener> listener{nullptr};

void tell(void* block, int64_t bytes, size_t reserved, c10::Device device) {
  Listener listen = listener.load(std::memory_order_relaxed);
  if (listen != nullptr && (device.is_cpu() || device.is_cuda())) {
    listen(block, bytes, reserved, device.is_cpu() ? -1 : device.index());
  }
}

}  // namespace

#ifdef __ELF__

#include <dlfcn.h>

namespace {

// libc10's definition of one of the functions below.
template <typename Function>
Function* next_after(Function* ours) {
  Dl_info symbol{};
  dladdr(reinterpret_cast<void*>(ours), &symbol);
  return symbol.dli_sname ? reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol.dli_sname)) : nullptr;
}

void install() {}

}  // namespace

bool c10::memoryProfilingEnabled() {
  static auto* next = next_after(&memoryProfilingEnabled);
  return listener.load(std::memory_order_relaxed) != nullptr || (next && next());
}

void c10::reportMemoryUsageToProfiler(
    void* block, int64_t bytes, size_t allocated, size_t reserved, Device device) {
  static auto* next = next_after(&reportMemoryUsageToProfiler);
  tell(block, bytes, reserved, device);
  if (next) next(block, bytes, allocated, reserved, device);
}

void c10::reportOutOfMemoryToProfiler(int64_t bytes, size_t allocated, size_t reserved, Device device) {
  static auto* next = next_after(&reportOutOfMemoryToProfiler);
  tell(nullptr, bytes, reserved, device);
  if (next) next(bytes, allocated, reserved, device);
}

#else

// On macOS and Windows a program cannot stand in for a library's functions, so the CPU's allocator
// is wrapped instead.
namespace {

c10::Allocator* inner = nullptr;

struct Wrapper final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* block = inner->raw_allocate(bytes);
    if (block != nullptr) tell(block, bytes, 0, c10::kCPU);
    return {block, block, &release, c10::Device(c10::kCPU)};
  }

  static void release(void* block) {
    if (block != nullptr) tell(block, -1, 0, c10::kCPU);
    inner->raw_deallocate(block);
  }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

void install() {
  inner = c10::GetCPUAllocator();
  // Never destroyed, since tensors are freed until the process's last moment.
  c10::SetCPUAllocator(new Wrapper);
}

}  // namespace

#endif

extern "C" void memtrace_tch_listen(Listener listen) noexcept {
  if (listener.exchange(listen) == nullptr) {
    install();
  }
}
