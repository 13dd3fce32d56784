package duck

// #cgo LDFLAGS: -Wl,--wrap=mmap -Wl,--wrap=sbrk
// #include <stddef.h>
// void grebeSetCeiling(size_t allocation, size_t process);
import "C"

// setCeiling holds for the whole process.
func setCeiling(o Options) {
	if o.ProcessBytes > 0 {
		C.grebeSetCeiling(C.size_t(o.MemoryBytes), C.size_t(o.ProcessBytes+o.MemoryBytes/2))
	}
}
