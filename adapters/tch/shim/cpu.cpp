// An allocator for libtorch's CPU tensors that takes its blocks from Rust's global allocator.

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

#include <array>
#include <mutex>
#include <unordered_map>

namespace {

using Allocate = void* (*)(size_t bytes, size_t alignment);
using Free = void (*)(void* block, size_t bytes, size_t alignment);

// The size of each live block, which Rust needs to free it and libtorch does not pass.
//
// A header before the block would not do. oneDNN frees through whichever allocator is current, so
// this one is also handed blocks from before it was installed, and must tell them from its own.
class Sizes {
 public:
  void insert(void* block, size_t bytes) {
    Shard& shard = shard_of(block);
    std::lock_guard<std::mutex> lock(shard.mutex);
    shard.bytes.emplace(block, bytes);
  }

  // 0 for a block that is not ours.
  size_t remove(void* block) {
    Shard& shard = shard_of(block);
    std::lock_guard<std::mutex> lock(shard.mutex);
    auto entry = shard.bytes.extract(block);
    return entry ? entry.mapped() : 0;
  }

 private:
  struct alignas(64) Shard {
    std::mutex mutex;
    std::unordered_map<void*, size_t> bytes;
  };

  Shard& shard_of(void* block) {
    return shards_[reinterpret_cast<uintptr_t>(block) % shards_.size()];
  }

  // A prime, so that aligned addresses reach every shard.
  std::array<Shard, 61> shards_;
};

class HeapAllocator;

// Never destroyed, since tensors are freed until the process's last moment.
HeapAllocator* installed = nullptr;

class HeapAllocator final : public c10::Allocator {
 public:
  HeapAllocator(Allocate allocate, Free free) : allocate_(allocate), free_(free) {}

  c10::DataPtr allocate(size_t bytes) override {
    void* block = bytes == 0 ? nullptr : take(bytes);
    return {block, block, &release, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  void* take(size_t bytes) {
    void* block = allocate_(bytes, c10::gAlignment);
    if (block == nullptr) {
      c10::profiledCPUMemoryReporter().OutOfMemory(bytes);
    }
    // libtorch's own words, which programs match on to try again with a smaller batch.
    TORCH_CHECK(block, "DefaultCPUAllocator: can't allocate memory: you tried to allocate ", bytes,
                " bytes. Error code 12 (Cannot allocate memory)");
    try {
      sizes_.insert(block, bytes);
    } catch (...) {
      free_(block, bytes, c10::gAlignment);
      throw;
    }
    c10::profiledCPUMemoryReporter().New(block, bytes);
    return block;
  }

  static void release(void* block) {
    if (block == nullptr) {
      return;
    }
    if (size_t bytes = installed->sizes_.remove(block)) {
      c10::profiledCPUMemoryReporter().Delete(block);
      installed->free_(block, bytes, c10::gAlignment);
    } else {
      installed->previous_->raw_deallocate(block);
    }
  }

  Allocate allocate_;
  Free free_;
  c10::Allocator* previous_ = c10::GetCPUAllocator();
  Sizes sizes_;
};

}  // namespace

// Must be called at most once.
extern "C" void memtrace_tch_set_cpu_allocator(Allocate allocate, Free free) noexcept {
  installed = new HeapAllocator(allocate, free);
  c10::SetCPUAllocator(installed);
}
