//go:build !windows

package agent

import (
	"os/exec"
	"syscall"
)

// killWithChildren gives a program a process group of its own, so that what it has started ends with it when it is killed.
func killWithChildren(program *exec.Cmd) {
	program.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	program.Cancel = func() error { return syscall.Kill(-program.Process.Pid, syscall.SIGKILL) }
}
