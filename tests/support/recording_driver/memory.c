/* Device memory is address space. Only small copies are made, so gigabytes cost nothing. */
#include "recording.h"
#include <sys/mman.h>

enum { MOST_ALLOCATIONS = 16384, MOST_COPIED_BYTES = 4096 };
enum { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE };

typedef struct { char *start; size_t bytes; } Allocation;

static Allocation allocations[MOST_ALLOCATIONS];
static int count;
static size_t used_bytes;

static Allocation *holder_of(const char *address) {
    for (Allocation *a = allocations; a < allocations + count; a++)
        if (a->start <= address && address < a->start + a->bytes) return a;
    return 0;
}

int is_allocated(const void *start, size_t bytes) {
    Allocation *a = holder_of(start);
    return a && (char *)start + bytes <= a->start + a->bytes;
}

EXPORT int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = MEMORY_BYTES - used_bytes, *total_bytes = MEMORY_BYTES;
    return open_gpu();
}

EXPORT int cudaMalloc(void **start, size_t bytes) {
    if (open_gpu()) return NO_DEVICE;
    if (bytes > MEMORY_BYTES - used_bytes || count == MOST_ALLOCATIONS) return OUT_OF_MEMORY;
    *start = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*start == MAP_FAILED) return OUT_OF_MEMORY;
    allocations[count++] = (Allocation){*start, bytes};
    used_bytes += bytes;
    record("allocate", "device", bytes);
    return OK;
}

EXPORT int cudaFree(void *start) {
    if (!start) return open_gpu();
    Allocation *a = holder_of(start);
    if (!a || a->start != start) return INVALID_VALUE;
    record("free", "device", a->bytes);
    munmap(start, a->bytes);
    used_bytes -= a->bytes;
    *a = allocations[--count];
    return OK;
}

EXPORT int cudaHostAlloc(void **start, size_t bytes, unsigned flags) {
    return (*start = malloc(bytes)) ? OK : OUT_OF_MEMORY;
}

EXPORT int cudaFreeHost(void *start) { return free(start), OK; }

EXPORT int cudaPointerGetAttributes(void *attributes, void *address) {
    struct { int type, device; void *on_device, *on_host; } found = {0, 0, 0, address};
    if (holder_of(address)) found.type = 2, found.on_device = address, found.on_host = 0;
    memcpy(attributes, &found, sizeof found);
    return OK;
}

static Load moving(double bytes) { return (Load){2e-6 + bytes / DRAM_BYTES_PER_S, 0.9}; }

EXPORT int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, Stream *stream) {
    static const char *names[] = {"on-host", "to-device", "to-host", "on-device"};
    int direction = (holder_of(to) ? HOST_TO_DEVICE : 0) + (holder_of(from) ? DEVICE_TO_HOST : 0);
    if (holder_of(to) && !is_allocated(to, bytes)) return INVALID_VALUE;
    if (holder_of(from) && !is_allocated(from, bytes)) return INVALID_VALUE;
    record("copy", names[direction], bytes);
    if (bytes <= MOST_COPIED_BYTES) memmove(to, from, bytes);
    submit(stream, moving(2.0 * bytes));
    return OK;
}

EXPORT int cudaMemcpy(void *to, const void *from, size_t bytes, int kind) {
    int status = cudaMemcpyAsync(to, from, bytes, kind, 0);
    return drain(), status;
}

EXPORT int cudaMemsetAsync(void *start, int value, size_t bytes, Stream *stream) {
    if (!is_allocated(start, bytes)) return INVALID_VALUE;
    record("memset", "device", bytes);
    submit(stream, moving(bytes));
    return OK;
}

EXPORT int cudaMemset(void *start, int value, size_t bytes) { return cudaMemsetAsync(start, value, bytes, 0); }

EXPORT int cudaCreateTextureObject(uint64_t *texture, void *resource, void *reading, void *view) {
    struct { int type; void *start; int channel[5]; size_t bytes; } *linear = resource;
    *texture = 1;
    return is_allocated(linear->start, linear->bytes) ? OK : INVALID_VALUE;
}

EXPORT int cudaDestroyTextureObject(uint64_t texture) { return OK; }
