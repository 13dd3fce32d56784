//go:build cgo

// DuckDB's memory_limit covers its operators but not its values, so a few bytes of
// SQL, such as repeat('x', 4000000000), could take all of a machine's memory. Here
// large allocations fail once the process is at its ceiling, which DuckDB reports as
// any other lack of memory. Go's own allocations never pass this way.
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic size_t largest = SIZE_MAX, ceiling = SIZE_MAX;

void grebeSetCeiling(size_t allocation, size_t process) {
	largest = allocation;
	ceiling = process;
}

// resident returns the process's memory that no file backs.
static size_t resident(void) {
	char text[128] = {0}, *rest = text;
	int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	if (file < 0) return 0;
	ssize_t n = read(file, text, sizeof text - 1);
	close(file);
	if (n <= 0) return 0;
	strtoul(rest, &rest, 10);
	size_t pages = strtoul(rest, &rest, 10);
	return (pages - strtoul(rest, &rest, 10)) * sysconf(_SC_PAGESIZE);
}

static int refused(size_t bytes) {
	if (bytes < 1 << 20 || ceiling == SIZE_MAX || (bytes <= largest && resident() + bytes <= ceiling)) return 0;
	errno = ENOMEM;
	return 1;
}

// Vectors come from the jemalloc inside DuckDB. It alone maps with MAP_NORESERVE.
void *__real_mmap(void *, size_t, int, int, int, off_t);
void *__wrap_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
	if ((flags & MAP_NORESERVE) && refused(bytes)) return MAP_FAILED;
	return __real_mmap(at, bytes, protection, flags, file, offset);
}

// When that fails, jemalloc tries the heap's break.
void *__real_sbrk(intptr_t);
void *__wrap_sbrk(intptr_t bytes) { return bytes > 0 && refused(bytes) ? (void *)-1 : __real_sbrk(bytes); }

// Strings, lists of values and Arrow buffers come from the C library.
void *__libc_malloc(size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t bytes) { return refused(bytes) ? NULL : __libc_malloc(bytes); }
void *realloc(void *old, size_t bytes) { return refused(bytes) ? NULL : __libc_realloc(old, bytes); }
