package testbed

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers tests that panic or time out, and so run no cleanup.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
