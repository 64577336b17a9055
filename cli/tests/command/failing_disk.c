// A library to preload. It makes the call that FAILING_CALL names fail for the command's temporary file,
// as `close` and `fsync` do on a network file system that could not store what was written.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int call(const char *name, long number, int descriptor) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    int is_temporary = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/.pointfuse-");
    int status = syscall(number, descriptor);
    if (is_temporary && strcmp(name, getenv("FAILING_CALL")) == 0) {
        errno = EIO;
        return -1;
    }
    return status;
}

int close(int descriptor) { return call("close", SYS_close, descriptor); }
int fsync(int descriptor) { return call("fsync", SYS_fsync, descriptor); }
