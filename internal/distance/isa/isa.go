// Package isa says which vector instructions the kernels use.
package isa

import "github.com/klauspost/cpuid/v2"

// A Level is a set of instructions. Each includes those below it.
type Level int

// The levels.
const (
	Portable Level = iota
	AVX2
	AVX512
)

// Current is the best level of this CPU. Only [Each] changes it.
var Current = detect()

func detect() Level {
	switch {
	case !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C):
		return Portable
	case !cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL, cpuid.AVX512VNNI):
		return AVX2
	}
	return AVX512
}

func (l Level) String() string { return [...]string{"portable", "AVX2", "AVX-512"}[l] }

// Each calls f at every level that this CPU has, from Portable up. It is for
// tests, during which nothing else may use a kernel.
func Each(f func()) {
	best := Current
	defer func() { Current = best }()
	for Current = Portable; Current <= best; Current++ {
		f()
	}
}
