/* An H100 that writes down what it is asked to do, takes time over it, and computes nothing. */
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

/* The runtime's and the driver's codes, which agree. */
enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE = 100, BAD_IMAGE = 200, NOT_FOUND = 500 };
enum { NOT_READY = 600, CAPTURE_UNSUPPORTED = 900 };

enum { PLAIN_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10 };
static const size_t MEMORY_BYTES = (size_t)80 << 30;
static const double DRAM_BYTES_PER_S = 3e12;

/* The time at the top clocks, and the share of it that follows the memory clock. */
typedef struct { double time_s, memory_share; } Load;
typedef struct { int is_capturing; Load captured; } Stream;
typedef struct Event { double work, time_s; struct Event *next; } Event;

/* log.c */
void record(const char *kind, const char *name, double amount);

/* memory.c */
int is_allocated(const void *start, size_t bytes);

/* queue.c */
int open_gpu(void);
void submit(Stream *stream, Load load);
void drain(void);
