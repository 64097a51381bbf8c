/* The calls of cuBLAS and cuFFT that the workloads make. Operands must lie in device memory. */
#include "recording.h"
#include <math.h>

enum { CUBLAS_INVALID_VALUE = 7, CUFFT_INVALID_VALUE = 4, CUFFT_C2C = 0x29, MOST_PLANS = 256 };
enum { R_32F, R_64F, R_16F, C_32F = 4 }; /* cudaDataType */

static const struct { const char *name; int bytes, operations_per_term; double operations_per_s; } TYPES[] = {
    [R_32F] = {"float32", 4, 2, 50e12},
    [R_64F] = {"float64", 8, 2, 50e12},
    [R_16F] = {"float16", 2, 2, 700e12},
    [C_32F] = {"complex64", 8, 8, 50e12},
};

typedef struct { Stream *stream; int pointer_mode, math_mode; } Blas;
typedef struct { Stream *stream; double points, batch; void *work_area; } Plan;

static Plan plans[MOST_PLANS];

EXPORT int cublasCreate_v2(Blas **blas) { return *blas = calloc(1, sizeof **blas), OK; }

EXPORT int cublasDestroy_v2(Blas *blas) { return free(blas), OK; }

EXPORT int cublasSetStream_v2(Blas *blas, Stream *stream) { return blas->stream = stream, OK; }

EXPORT int cublasGetMathMode(Blas *blas, int *mode) { return *mode = blas->math_mode, OK; }

EXPORT int cublasSetMathMode(Blas *blas, int mode) { return blas->math_mode = mode, OK; }

/* Matrices are stored by columns, `leading` elements apart. */
static int is_stack(const void *start, int type, int is_transposed, size_t rows, size_t columns,
                    size_t leading, long long stride, int count) {
    if (is_transposed) return is_stack(start, type, 0, columns, rows, leading, stride, count);
    size_t elements = stride * (count - 1) + leading * (columns - 1) + rows;
    return leading >= rows && is_allocated(start, elements * TYPES[type].bytes);
}

EXPORT int cublasGemmStridedBatchedEx(Blas *blas, int transpose_a, int transpose_b, int m, int n, int k,
                                      const void *alpha, const void *a, int a_type, int lda, long long a_stride,
                                      const void *b, int b_type, int ldb, long long b_stride, const void *beta,
                                      void *c, int c_type, int ldc, long long c_stride, int count) {
    if (m < 1 || n < 1 || k < 1 || count < 1 || a_type != b_type ||
        !is_stack(a, a_type, transpose_a, m, k, lda, a_stride, count) ||
        !is_stack(b, b_type, transpose_b, k, n, ldb, b_stride, count) ||
        !is_stack(c, c_type, 0, m, n, ldc, c_stride, count))
        return CUBLAS_INVALID_VALUE;
    double operations = 1.0 * TYPES[a_type].operations_per_term * m * n * k * count;
    record("gemm", TYPES[a_type].name, operations);
    submit(blas->stream, (Load){2e-6 + operations / TYPES[a_type].operations_per_s, 0.05});
    return OK;
}

EXPORT int cublasGemmEx(Blas *blas, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha,
                        const void *a, int a_type, int lda, const void *b, int b_type, int ldb,
                        const void *beta, void *c, int c_type, int ldc) {
    return cublasGemmStridedBatchedEx(blas, transpose_a, transpose_b, m, n, k, alpha, a, a_type, lda, 0,
                                      b, b_type, ldb, 0, beta, c, c_type, ldc, 0, 1);
}

EXPORT int cufftGetVersion(int *version) { return *version = 12000, OK; }

EXPORT int cufftCreate(int *plan) {
    static int count;
    return *plan = ++count, count < MOST_PLANS ? OK : CUFFT_INVALID_VALUE;
}

EXPORT int cufftDestroy(int plan) { return OK; }

EXPORT int cufftSetAutoAllocation(int plan, int is_automatic) { return OK; }

EXPORT int cufftSetStream(int plan, Stream *stream) { return plans[plan].stream = stream, OK; }

EXPORT int cufftSetWorkArea(int plan, void *start) { return plans[plan].work_area = start, OK; }

EXPORT int cufftMakePlan1d(int plan, int points, int type, int batch, size_t *work_bytes) {
    plans[plan] = (Plan){.points = points, .batch = batch};
    *work_bytes = (size_t)8 * points * batch;
    record("plan", "complex64", *work_bytes);
    return type == CUFFT_C2C && points > 0 && batch > 0 ? OK : CUFFT_INVALID_VALUE;
}

EXPORT int cufftExecC2C(int index, void *input, void *output, int direction) {
    Plan *plan = &plans[index];
    double bytes = 8 * plan->points * plan->batch;
    if (!is_allocated(input, bytes) || !is_allocated(output, bytes) || !is_allocated(plan->work_area, bytes))
        return CUFFT_INVALID_VALUE;
    record("fft", "complex64", 5 * plan->batch * plan->points * log2(plan->points));
    submit(plan->stream, (Load){2e-6 + 2 * bytes / (0.8 * DRAM_BYTES_PER_S), 0.6});
    return OK;
}
