package postgres

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// stopWithParent has the kernel ask for a fast shutdown if pulsub dies.
func stopWithParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGINT
}

// inUserNamespace starts the child in a user namespace in which this process'
// user appears as uid and gid. It reports whether the system has such a thing.
func inUserNamespace(attr *syscall.SysProcAttr, uid, gid int) bool {
	attr.Cloneflags = syscall.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getegid(), Size: 1}}
	return true
}

// clusterProcesses returns the live Postgres processes that work on cluster.
func clusterProcesses(cluster string) []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && worksOn(filepath.Join("/proc", entry.Name()), cluster) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// worksOn relies on every server process having its cluster as its working
// directory. A zombie has neither that nor a command line.
func worksOn(proc, cluster string) bool {
	name, _ := os.ReadFile(filepath.Join(proc, "comm"))
	if !isServerName(string(bytes.TrimSpace(name))) {
		return false
	}
	workDir, err := os.Stat(filepath.Join(proc, "cwd"))
	if errors.Is(err, fs.ErrPermission) {
		// In a container even root may not see another user's working directory.
		// The postmaster still shows the cluster among its arguments.
		cmdline, _ := os.ReadFile(filepath.Join(proc, "cmdline"))
		postmaster, _ := readPidFile(cluster)
		return filepath.Base(proc) == strconv.Itoa(postmaster) && slices.Contains(strings.Split(string(cmdline), "\x00"), cluster)
	}
	if err != nil {
		return false
	}
	clusterInfo, err := os.Stat(cluster)
	return err == nil && os.SameFile(workDir, clusterInfo)
}
