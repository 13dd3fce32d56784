//go:build cgo && !linux

package duck

func setCeiling(Options) {}
