//go:build !linux

package testbed

import "os/exec"

// dieWithParent does nothing, since only Linux offers it.
func dieWithParent(*exec.Cmd) {}
