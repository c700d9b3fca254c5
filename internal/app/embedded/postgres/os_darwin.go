package postgres

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// stopWithParent does nothing: macOS has no parent-death signal. A server that
// outlives pulsub is stopped by the next start.
func stopWithParent(*syscall.SysProcAttr) {}

// inUserNamespace reports that macOS has no user namespaces.
func inUserNamespace(*syscall.SysProcAttr, int, int) bool { return false }

// clusterProcesses returns the cluster's postmaster, if it is alive. Its children
// cannot be told from another server's here, and end by themselves without it.
func clusterProcesses(cluster string) []int {
	pid, _ := readPidFile(cluster)
	if pid <= 0 {
		return nil
	}
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || !isServerName(unix.ByteSliceToString(info.Proc.P_comm[:])) {
		return nil
	}
	arguments, err := unix.SysctlRaw("kern.procargs2", pid) // fails for a zombie
	if err != nil {
		return nil
	}
	if !slices.ContainsFunc(strings.Split(string(arguments), "\x00"), func(arg string) bool { return sameFile(arg, cluster) }) {
		return nil
	}
	return []int{pid}
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
