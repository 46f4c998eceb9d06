package fusefs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"icefs/internal/base/task"
	"icefs/internal/base/vfs"
	"icefs/internal/host/caller"
)

// users are the processes that share one open file. Linux reports each close of a descriptor,
// but not which is the last, nor whether the program had finished: that is judged from /proc.
type users struct {
	mu sync.Mutex
	// opener opened the file for writing, and writer made the latest write. Either may be 0.
	opener, writer uint32
	writerThread   uint32
	written        bool
	// verdict has the Killed and Unused of the closes so far.
	verdict vfs.Closing
	// finished says that the opener has exited with 0, which tells its parent that the file is written.
	finished bool
}

func callerOf(ctx context.Context) uint32 {
	if from, ok := fuse.FromContext(ctx); ok {
		return from.Pid
	}
	return 0
}

func (u *users) noteOpen(thread uint32) { u.opener = caller.Process(thread) }

func (u *users) noteWrite(thread uint32) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.written = true
	if thread == 0 { // the kernel writes a mapping's pages in nobody's name, even after a kill
		return
	}
	if thread != u.writerThread {
		u.writerThread, u.writer = thread, caller.Process(thread)
	}
	u.verdict, u.finished = vfs.Closing{}, false // someone carries on
}

// judgeClose says what a thread's close of the file means.
func (u *users) judgeClose(thread uint32, file caller.File) vfs.Closing {
	// A process that closes files in execve holds a lock that parts of /proc wait for.
	limited, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	last, _ := task.Await(limited, func() (bool, error) { return u.inspect(thread, file), nil })
	u.mu.Lock()
	defer u.mu.Unlock()
	return vfs.Closing{Killed: u.verdict.Killed, Unused: u.verdict.Unused, Last: last}
}

// inspect reports whether a close seems to be the last. A shell's > closes a duplicate before
// any write, and publishing then would replace the file with a part of its new content.
func (u *users) inspect(thread uint32, file caller.File) (last bool) {
	u.mu.Lock()
	opener, writer, written := u.opener, u.writer, u.written
	u.mu.Unlock()
	process := caller.Process(thread)
	if process == 0 { // in another PID namespace: only the close that a shell's > begins with can be told
		return written
	}
	opened, wrote, exiting := process == opener, process == writer, caller.IsExiting(thread)
	if !opened && !wrote && !exiting { // most often a child in execve, which must not be kept waiting
		return false
	}
	var exit caller.Exit
	if exiting {
		exit = caller.ExitOf(thread)
		u.noteExit(process, exit)
	}
	switch {
	case !exiting && file.HeldBy(thread):
		return false
	case !opened && (file.HeldBy(opener) || file.IsOutputOf(caller.Parent(thread))):
		return false
	case !wrote && writer != 0 && file.HeldBy(writer):
		return false
	case wrote && !exit.Killed, opened && written && exit.Succeeded:
		return true // a child that only inherited the descriptor does not hold the file back
	}
	return !slices.ContainsFunc(caller.Children(process), file.IsOutputOf) // it opened the file for a child to write
}

// noteExit blames only the opener or the latest writer. In any doubt, what was written is kept.
func (u *users) noteExit(process uint32, exit caller.Exit) {
	u.mu.Lock()
	defer u.mu.Unlock()
	responsible := process == u.opener || process == u.writer
	switch {
	case exit.Succeeded && responsible:
		u.verdict, u.finished = vfs.Closing{}, u.finished || process == u.opener
	case !exit.Killed || u.finished:
	case responsible:
		u.verdict.Killed = true
	case !u.written:
		u.verdict.Unused = true
	}
}
