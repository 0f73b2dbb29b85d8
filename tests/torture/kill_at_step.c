/* Preloaded into Hookwell: sends it SIGKILL just before its Nth call that changes or syncs a file.
 *
 * $KILL_AT_STEP is N. Only calls on a path that matches the extended regular expression $KILL_IN count.
 * Creating a file is not counted, nor is a rename that bypasses libc, but a counted call lies on either side of each.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic long steps_left;
static regex_t counted;

__attribute__((constructor)) static void start(void) {
    steps_left = atol(getenv("KILL_AT_STEP"));
    if (regcomp(&counted, getenv("KILL_IN"), REG_EXTENDED | REG_NOSUB) != 0) abort();
}

static void step_on_path(const char *path) {
    if (regexec(&counted, path, 0, NULL, 0) == 0 && --steps_left == 0) raise(SIGKILL);
}

static void step_on_fd(int fd) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0) step_on_path(path);
}

#define STEP(type, name, parameters, arguments, step)                     \
    type name parameters {                                                \
        step;                                                             \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments;    \
    }

STEP(ssize_t, write, (int fd, const void *bytes, size_t count), (fd, bytes, count), step_on_fd(fd))
STEP(ssize_t, pwrite, (int fd, const void *bytes, size_t count, off_t at), (fd, bytes, count, at), step_on_fd(fd))
STEP(ssize_t, pwrite64, (int fd, const void *bytes, size_t count, off64_t at), (fd, bytes, count, at), step_on_fd(fd))
STEP(int, ftruncate, (int fd, off_t size), (fd, size), step_on_fd(fd))
STEP(int, ftruncate64, (int fd, off64_t size), (fd, size), step_on_fd(fd))
STEP(int, fsync, (int fd), (fd), step_on_fd(fd))
STEP(int, fdatasync, (int fd), (fd), step_on_fd(fd))
STEP(int, rename, (const char *from, const char *to), (from, to), step_on_path(from))
STEP(int, mkdir, (const char *path, mode_t mode), (path, mode), step_on_path(path))
STEP(int, rmdir, (const char *path), (path), step_on_path(path))
STEP(int, unlink, (const char *path), (path), step_on_path(path))
STEP(int, unlinkat, (int fd, const char *path, int flags), (fd, path, flags), fd < 0 ? step_on_path(path) : step_on_fd(fd))
