// The calls that `openvm-cuda-common` makes into CUDA, over host memory. With it and the emulated
// device, the drop-in's tests run against that crate's real pool on a machine without a card.
//
// A stream does its work as late as it may, so whoever forgets to wait for one reads stale memory.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

namespace {

constexpr size_t CARD_BYTES = size_t(2) << 30, PAGE_BYTES = 2 << 20;
constexpr int OK = 0, OUT_OF_MEMORY = 2, NOT_READY = 600, TO_HOST = 2, FROM_HOST = 1;

struct Stream {
    std::deque<std::function<void()>> queued;
    size_t done = 0;

    size_t end() const { return done + queued.size(); }

    void run_to(size_t position) {
        while (done < position) {
            const auto work = std::move(queued.front());
            queued.pop_front();
            done++;
            work();
        }
    }
};

struct Event {
    Stream* stream = nullptr;
    size_t position = 0;
};

struct Card {
    std::recursive_mutex mutex;
    std::vector<Stream*> streams;
    // Physical pages are ranges of one file, so that they can be mapped again elsewhere.
    int pages = memfd_create("card", MFD_CLOEXEC);
    size_t file_bytes = 0, used_bytes = 0;
    std::map<size_t, size_t> page_bytes;
};

// The pool calls in before `main`, and frees after it.
Card& card() {
    static Card* only = new Card;
    return *only;
}

int locked(const std::function<void()>& call) {
    const std::lock_guard lock(card().mutex);
    call();
    return OK;
}

int enqueue(Stream* stream, std::function<void()> work) {
    return locked([&] { stream->queued.push_back(std::move(work)); });
}

template <class T>
int answer(T* out, T value) {
    *out = value;
    return OK;
}

int mapped(void* address) { return address == MAP_FAILED ? OUT_OF_MEMORY : OK; }

} // namespace

extern "C" {

int cudaGetDevice(int* device) { return answer(device, 0); }
int cudaSetDevice(int) { return OK; }
int cudaFree(void*) { return OK; }
int cudaDeviceGetAttribute(int* value, int, int) { return answer(value, 1); }
const char* cudaGetErrorName(int) { return "cudaError"; }
const char* cudaGetErrorString(int code) {
    return code == OUT_OF_MEMORY ? "out of memory" : "failed";
}

int cudaMemGetInfo(size_t* free, size_t* total) {
    return locked([&] { *free = (*total = CARD_BYTES) - card().used_bytes; });
}

int cudaStreamCreateWithFlags(Stream** stream, unsigned) {
    return locked([&] { card().streams.push_back(*stream = new Stream); });
}
int cudaStreamSynchronize(Stream* stream) {
    return locked([&] { stream->run_to(stream->end()); });
}
// Events may still name it.
int cudaStreamDestroy(Stream* stream) { return cudaStreamSynchronize(stream); }
int cudaDeviceSynchronize() {
    return locked(
        [] { std::for_each(card().streams.begin(), card().streams.end(), cudaStreamSynchronize); });
}

int cudaEventCreate(Event** event) { return answer(event, new Event); }
int cudaEventDestroy(Event* event) {
    return locked([&] { delete event; });
}
int cudaEventRecord(Event* event, Stream* stream) {
    return locked([&] { *event = {stream, stream->end()}; });
}
int cudaEventSynchronize(Event* event) {
    return locked([&] { event->stream->run_to(event->position); });
}
int cudaEventQuery(Event* event) {
    const std::lock_guard lock(card().mutex);
    return event->stream->done < event->position ? NOT_READY : OK;
}
int cudaStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    return enqueue(stream, [mark = *event] { mark.stream->run_to(mark.position); });
}

int cudaMallocAsync(void** address, size_t bytes, Stream*) {
    if (posix_memalign(address, 256, bytes))
        return OUT_OF_MEMORY;
    memset(*address, 0xa5, bytes);
    return OK;
}
int cudaFreeAsync(void* address, Stream* stream) {
    return enqueue(stream, [=] { free(address); });
}
int cudaMemsetAsync(void* to, int byte, size_t bytes, Stream* stream) {
    return enqueue(stream, [=] { memset(to, byte, bytes); });
}
// As with pageable memory, the host's side of a copy is over when the call returns.
int cudaMemcpyAsync(char* to, const char* from, size_t bytes, int kind, Stream* stream) {
    if (kind == FROM_HOST)
        return enqueue(stream, [to, staged = std::vector(from, from + bytes)] {
            std::copy(staged.begin(), staged.end(), to);
        });
    enqueue(stream, [=] { std::copy_n(from, bytes, to); });
    return kind == TO_HOST ? cudaStreamSynchronize(stream) : OK;
}

// The pool has no kernels, but nvcc registers its file all the same.
void* __cudaRegisterFatBinary(void* binary) { return binary; }
void __cudaRegisterFatBinaryEnd(void*) {}
void __cudaUnregisterFatBinary(void*) {}

int cuDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }
int cuDeviceGetAttribute(int* value, int, int) { return answer(value, 1); }
int cuMemGetAllocationGranularity(size_t* bytes, void*, int) { return answer(bytes, PAGE_BYTES); }
int cuMemSetAccess(void*, size_t, void*, size_t) { return OK; }

int cuMemAddressReserve(void** address, size_t bytes, size_t, void*, size_t) {
    return mapped(*address = mmap(nullptr, bytes, PROT_NONE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}
int cuMemAddressFree(void* address, size_t bytes) { return munmap(address, bytes); }

int cuMemCreate(size_t* offset, size_t bytes, void*, size_t) {
    const std::lock_guard lock(card().mutex);
    if (card().used_bytes + bytes > CARD_BYTES ||
        ftruncate(card().pages, card().file_bytes + bytes))
        return OUT_OF_MEMORY;
    card().page_bytes[*offset = card().file_bytes] = bytes;
    card().file_bytes += bytes;
    card().used_bytes += bytes;
    return OK;
}
int cuMemRelease(size_t offset) {
    return locked([&] { card().used_bytes -= card().page_bytes[offset]; });
}

int cuMemMap(void* address, size_t bytes, size_t, size_t offset, size_t) {
    return mapped(
        mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, card().pages, offset));
}
int cuMemUnmap(void* address, size_t bytes) {
    return mapped(mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
}
}
