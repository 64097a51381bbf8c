/* What the GPU says of itself, and its kernels. */
#include "recording.h"
#include <elf.h>

enum { MOST_THREADS = 1024, MOST_BLOCKS_IN_Y_OR_Z = 65535, MOST_DYNAMIC_SHARED_ATTRIBUTE = 8 };

/* By the numbers of cudaDeviceAttr. */
static const int ATTRIBUTES[] = {
    [1] = MOST_THREADS,
    [8] = PLAIN_SHARED_BYTES,
    [10] = 32,         /* threads in a warp */
    [16] = 132,        /* SMs */
    [38] = 50 << 20,   /* L2 */
    [39] = 2048,       /* threads in an SM */
    [75] = 9,          /* compute capability 9.0 */
    [81] = 228 << 10,  /* shared memory of an SM */
    [97] = MOST_SHARED_BYTES,
};

typedef struct { char *image; size_t bytes; } Module;
typedef struct { char *name; int most_shared_bytes; } Kernel;

EXPORT int cudaGetDeviceCount(int *count) { return *count = 1, open_gpu(); }

EXPORT int cudaGetDevice(int *device) { return *device = 0, open_gpu(); }

EXPORT int cudaSetDevice(int device) { return device ? INVALID_VALUE : open_gpu(); }

EXPORT int cudaGetLastError(void) { return OK; }

EXPORT int cudaDriverGetVersion(int *version) { return *version = 13000, OK; }

EXPORT int cudaDeviceGetAttribute(int *value, unsigned attribute, int device) {
    *value = attribute < sizeof ATTRIBUTES / sizeof *ATTRIBUTES ? ATTRIBUTES[attribute] : 0;
    return open_gpu();
}

EXPORT int cuGetErrorName(int code, const char **name) {
    *name = code == BAD_IMAGE   ? "CUDA_ERROR_INVALID_IMAGE"
            : code == NOT_FOUND ? "CUDA_ERROR_NOT_FOUND"
                                : "CUDA_ERROR_INVALID_VALUE";
    return OK;
}

EXPORT int cuGetErrorString(int code, const char **text) { return *text = "refused by the recording driver", OK; }

EXPORT int cuCtxGetCurrent(void **context) { return *context = (void *)1, open_gpu(); }

EXPORT int cuCtxGetDevice(int *device) { return cudaGetDevice(device); }

/* Machine code only: a driver refuses the PTX of a newer NVRTC. */
EXPORT int cuModuleLoadData(Module **module, const Elf64_Ehdr *image) {
    if (memcmp(image, ELFMAG, SELFMAG) || image->e_machine != EM_CUDA) return BAD_IMAGE;
    *module = malloc(sizeof **module);
    **module = (Module){memcpy(malloc(image->e_shoff), image, image->e_shoff), image->e_shoff};
    return OK;
}

EXPORT int cuModuleUnload(Module *module) { return free(module->image), free(module), OK; }

EXPORT int cuModuleGetFunction(Kernel **kernel, Module *module, const char *name) {
    char section[strlen(name) + sizeof ".text."];
    stpcpy(stpcpy(section, ".text."), name);
    if (!memmem(module->image, module->bytes, section, sizeof section)) return NOT_FOUND;
    *kernel = malloc(sizeof **kernel);
    **kernel = (Kernel){strdup(name), PLAIN_SHARED_BYTES};
    return OK;
}

EXPORT int cuFuncSetAttribute(Kernel *kernel, int attribute, int value) {
    if (attribute != MOST_DYNAMIC_SHARED_ATTRIBUTE || value > MOST_SHARED_BYTES) return INVALID_VALUE;
    kernel->most_shared_bytes = value;
    return OK;
}

/* The two kernels whose results `open_device` looks at. An array's first field is its address. */
static void compute_probe(const char *name, void **arguments) {
    int ***arrays = (int ***)arguments;
    if (!strcmp(name, "probe")) **arrays[0] = *(int *)arguments[1];
    if (!strcmp(name, "cupy_add__int32_int32_int32")) **arrays[2] = **arrays[0] + **arrays[1];
}

EXPORT int cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, Stream *stream, void **arguments, void **extra) {
    double block = 1.0 * block_x * block_y * block_z, threads = block * grid_x * grid_y * grid_z;
    if (!threads || block > MOST_THREADS || block_z > 64 || grid_x > INT32_MAX) return INVALID_VALUE;
    if (grid_y > MOST_BLOCKS_IN_Y_OR_Z || grid_z > MOST_BLOCKS_IN_Y_OR_Z) return INVALID_VALUE;
    if (shared_bytes > kernel->most_shared_bytes) return INVALID_VALUE;
    record("kernel", kernel->name, threads);
    if (threads == 1) compute_probe(kernel->name, arguments);
    /* A launch does not show a kernel's work, so each thread costs what one of `stream` does. */
    submit(stream, (Load){2e-6 + 48 * threads / DRAM_BYTES_PER_S, 0.9});
    return OK;
}
