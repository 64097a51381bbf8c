/* One line for each call that costs the GPU time or memory. */
#include "recording.h"
#include <fcntl.h>
#include <stdio.h>

void record(const char *kind, const char *name, double amount) {
    static int log = -1;
    const char *path = getenv("RECORDING_DRIVER_LOG");
    if (!path) return;
    if (log < 0) log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    dprintf(log, "%s %s %.17g\n", kind, name, amount);
}
