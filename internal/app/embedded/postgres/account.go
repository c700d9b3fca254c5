package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// account is who Postgres runs as. It refuses to run as root, so a pulsub that is
// root needs one of the two other modes.
type account struct {
	mode     accountMode
	uid, gid int
}

type accountMode int

const (
	// asSelf is pulsub's own user.
	asSelf accountMode = iota
	// asMappedRoot is root without its capabilities, under another uid in a user
	// namespace. Files stay root's, so folders such as /root are within reach.
	asMappedRoot
	// asOtherUser is an unprivileged user, who is given the cluster.
	asOtherUser
)

func chooseAccount(ctx context.Context, cluster string) (account, error) {
	if os.Geteuid() != 0 {
		return account{mode: asSelf}, nil
	}
	// A cluster stays with its owner, who may want to run pulsub again.
	if info, err := os.Stat(cluster); err == nil {
		if uid, gid := ownerOf(info); uid != 0 {
			return account{mode: asOtherUser, uid: uid, gid: gid}, nil
		}
	}
	other, err := unprivilegedUser()
	if err != nil {
		return account{}, err
	}
	mapped := account{mode: asMappedRoot, uid: other.uid, gid: other.gid}
	if inUserNamespace(&syscall.SysProcAttr{}, mapped.uid, mapped.gid) && mapped.canEnter(ctx, filepath.Dir(cluster)) {
		return mapped, nil
	}
	return other, context.Cause(ctx)
}

// unprivilegedUser finds a user that has a name, which initdb insists on.
func unprivilegedUser() (account, error) {
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.Atoi(found.Uid)
		gid, gidErr := strconv.Atoi(found.Gid)
		if uidErr == nil && gidErr == nil && uid != 0 {
			return account{mode: asOtherUser, uid: uid, gid: gid}, nil
		}
	}
	return account{}, errors.New("it cannot run as root, and there is no user named postgres or nobody: run pulsub as another user")
}

func (a account) String() string {
	return "uid " + strconv.Itoa(a.hostUID())
}

// hostUID is the owner of the account's files, as pulsub sees them.
func (a account) hostUID() int {
	if a.mode == asOtherUser {
		return a.uid
	}
	return os.Geteuid()
}

// command prepares a program to run as the account. It gets none of pulsub's
// environment but what finds programs and libraries: PGDATA and its like would
// change what it does, and credentials are not its business.
func (a account) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...) //nolint:gosec // Running the operator's Postgres is the point.
	cmd.Dir = "/"
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name != "PATH" && !strings.HasSuffix(name, "LD_LIBRARY_PATH")
	}), "LC_ALL=C", "TZ=UTC")
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	switch a.mode {
	case asSelf:
	case asMappedRoot:
		inUserNamespace(cmd.SysProcAttr, a.uid, a.gid)
	case asOtherUser:
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
	}
	return cmd
}

// canEnter asks the kernel, which alone knows about ACLs and security modules.
func (a account) canEnter(ctx context.Context, dir string) bool {
	probe := a.command(ctx, "/bin/sh", "-c", ":")
	probe.Dir = dir
	return probe.Run() == nil
}

// admit lets the account pass through the data directory, though not list it.
// The folders above are not pulsub's to open up.
func (a account) admit(ctx context.Context, dataDir string) error {
	if a.mode != asOtherUser || a.canEnter(ctx, dataDir) {
		return nil
	}
	if !a.canEnter(ctx, filepath.Dir(dataDir)) {
		return fmt.Errorf("it cannot run as root, and %s, which it would run as, cannot reach %s: "+
			"choose a --data-dir such as /var/lib/pulsub, or run pulsub as another user", a, dataDir)
	}
	info, err := os.Stat(dataDir)
	if err != nil {
		return err
	}
	return os.Chmod(dataDir, info.Mode()|0o011)
}

// own gives the account a tree that root made. The top changes hands last, so an
// interrupted handover is taken up again at the next start.
func (a account) own(dir string) error {
	if a.mode != asOtherUser {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	info, err := root.Stat(".")
	if err != nil {
		return err
	}
	if uid, _ := ownerOf(info); uid == a.uid {
		return nil
	}
	err = fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		return root.Lchown(path, a.uid, a.gid)
	})
	if err != nil {
		return fmt.Errorf("give %s to %s: %w", dir, a, err)
	}
	return root.Chown(".", a.uid, a.gid)
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return -1, -1
	}
	return int(stat.Uid), int(stat.Gid)
}
