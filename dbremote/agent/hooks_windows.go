package agent

import "os/exec"

// killWithChildren does nothing here: only the program itself is killed.
func killWithChildren(*exec.Cmd) {}
