/* command LIBRARY RECORD SECONDS GPUS: loads the stand-in's first GPUS GPUs for as long as it lives.
   In C, because an interpreter's start would be a part of its life that it cannot time. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    double start_s = now_s(), end_s = start_s + atof(arguments[3]);
    void *library = dlopen(arguments[1], RTLD_NOW);
    int (*attach)(int, int, double, double, int *) = dlsym(library, "standin_attach");
    void (*load)(int, int, double, double) = dlsym(library, "standin_load");
    FILE *record = fopen(arguments[2], "a");
    int life_line, gpus = atoi(arguments[4]), slots[gpus];
    for (int gpu = 0; gpu < gpus; gpu++) {
        slots[gpu] = attach(gpu, 0, 0.3, 1, &life_line);
        load(gpu, slots[gpu], INFINITY, INFINITY);
    }
    usleep((end_s - now_s()) * 1e6);
    for (int gpu = 0; gpu < gpus; gpu++) load(gpu, slots[gpu], 0, 0);
    fprintf(record, "%.6f %.6f\n", start_s, now_s());
    return 0;
}
