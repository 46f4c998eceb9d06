package hdfsstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"golang.org/x/sync/semaphore"

	"icefs/internal/base/kerberos"
	"icefs/internal/base/retry"
	"icefs/internal/base/task"
	"icefs/internal/store"
)

const (
	maxBusyLinks = 32
	// idleLife is short, because an idle client still calls the namenode every second.
	idleLife = 10 * time.Second
	// unreachableTries is how often to try when no namenode accepts a connection.
	unreachableTries = 4
)

// A cluster is one namenode, or the few that stand in for each other.
type cluster struct {
	*driver
	options  hdfs.ClientOptions
	patience store.Patience
	umask    fs.FileMode
	busy     *semaphore.Weighted

	idleMu sync.Mutex
	idle   []*link
}

// take prefers a link that has this version of a file open.
func (c *cluster) take(version string) *link {
	c.idleMu.Lock()
	defer c.idleMu.Unlock()
	for len(c.idle) > 0 {
		i := slices.IndexFunc(c.idle, func(l *link) bool { return l.version == version })
		if i < 0 {
			i = len(c.idle) - 1
		}
		l := c.idle[i]
		if c.idle = slices.Delete(c.idle, i, i+1); l.expiry.Stop() {
			return l
		}
	}
	return c.newLink()
}

func (c *cluster) putBack(l *link) {
	c.idleMu.Lock()
	defer c.idleMu.Unlock()
	c.idle = append(c.idle, l)
	l.expiry = time.AfterFunc(idleLife, func() {
		c.idleMu.Lock()
		c.idle = slices.DeleteFunc(c.idle, func(other *link) bool { return other == l })
		c.idleMu.Unlock()
		l.close()
	})
}

// dropIdle follows a failure. If a server has restarted, the other links are dead too.
func (c *cluster) dropIdle() {
	c.idleMu.Lock()
	defer c.idleMu.Unlock()
	for _, l := range c.idle {
		l.expiry.Stop()
		l.close()
	}
	c.idle = nil
}

// A request is one operation, which must be harmless to repeat.
type request struct {
	uri   string
	count *atomic.Int64
	// version is that of the file that it reads, if any.
	version string
	// keep is set if, after a success, run's link belongs to the caller.
	keep bool
	run  func(*link) error
}

// lasting marks an error that says all there is to say, and that another try would meet too.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

func (c *cluster) do(ctx context.Context, r request) error {
	if err := c.busy.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.busy.Release(1)
	unreachable := 0
	tries, err := c.patience.Retry.Do(ctx, func() error {
		r.count.Add(1)
		l := c.take(r.version)
		stop := context.AfterFunc(ctx, l.sever)
		err := task.Guard(func() error {
			if err := l.connect(); err != nil {
				return err
			}
			return r.run(l)
		})
		err, isLasting := explain(err)
		if isWhole := stop(); !isWhole || l.Client == nil || err != nil && !isLasting {
			l.close()
		} else if err != nil || !r.keep {
			c.putBack(l)
		}
		if !l.reached.Load() {
			unreachable++
		}
		switch {
		case ctx.Err() != nil && (err != nil || r.keep):
			return ctx.Err()
		case err == nil || isLasting || unreachable >= unreachableTries:
			return err
		}
		c.dropIdle()
		return retry.Temporary(err, 0)
	})
	c.retries.Add(int64(tries - 1))
	if err != nil {
		return fmt.Errorf("%s: %w", r.uri, err)
	}
	return nil
}

type namenodeError interface {
	error
	hdfs.Error
}

// explain adds the remedy to an error of the library.
func explain(err error) (_ error, isLasting bool) {
	if _, isLasting = errors.AsType[lasting](err); err == nil || isLasting {
		return err, isLasting
	}
	if inner, hasPath := errors.AsType[*fs.PathError](err); hasPath {
		err = inner.Err
	}
	answer, isAnswer := errors.AsType[namenodeError](err)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: check the file's owner and mode, and who you are (HADOOP_USER_NAME, or klist)", err), true
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrInvalid), errors.Is(err, syscall.ENOTEMPTY):
		return err, true
	case isAnswer:
		line, _, _ := strings.Cut(answer.Message(), "\n")
		mayPass := strings.HasSuffix(answer.Exception(), ".RetriableException") || strings.HasSuffix(answer.Exception(), ".SafeModeException")
		return fmt.Errorf("the namenode answered %s (%.300s): check its log", answer.Exception(), line), !mayPass
	case strings.Contains(err.Error(), "SASL handshake") && !strings.Contains(err.Error(), "the connection"): // the library keeps only the text
		return fmt.Errorf("%.400s: check dfs.namenode.kerberos.principal, and %s", err.Error(), kerberos.Remedy), true
	}
	return fmt.Errorf("%.400s: check the namenode's address, the datanodes, and that HADOOP_CONF_DIR has the cluster's settings", err.Error()), false
}
