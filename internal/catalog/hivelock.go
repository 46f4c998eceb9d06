package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	metastore "github.com/beltran/gohive/hive_metastore"
	"github.com/google/uuid"

	"icefs/internal/base/retry"
	"icefs/internal/base/task"
)

// lockProperty turns the lock off, for a metastore that has no tables for locks.
const lockProperty = "iceberg.engine.hive.lock-enabled"

// The limit on waiting for the lock has Java's name and default.
const (
	lockTimeoutProperty  = "iceberg.hive.lock-timeout-ms"
	defaultLockTimeoutMS = "180000"
)

// heartbeatInterval is far below the five minutes after which a metastore drops a silent lock.
const heartbeatInterval = 15 * time.Second

var lockPolling = retry.Policy{Tries: math.MaxInt, MinWait: 20 * time.Millisecond, MaxWait: time.Second}

// A hiveLock is a request for a table's exclusive lock.
type hiveLock struct {
	client *hiveClient
	table  *Table
	// agent finds the request if its answer, and so its id, is lost.
	agent string
	id    *int64
}

// withLock runs f while it holds a table's lock. stillHeld asks the metastore whether it does.
func (h *hiveClient) withLock(ctx context.Context, t *Table, change Change, f func(stillHeld func() error) error) error {
	l := &hiveLock{client: h, table: t, agent: "icefs-" + uuid.NewString()}
	defer func() {
		if err := l.release(context.WithoutCancel(ctx)); err != nil && l.id != nil {
			change.Log.Warn("the table's lock could not be released, so other writers wait until it expires", "error", err)
		}
	}()
	if err := l.acquire(ctx, change); err != nil {
		return err
	}
	var beating sync.WaitGroup
	defer beating.Wait()
	beats, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	beating.Go(func() {
		task.Every(beats, heartbeatInterval, func() {
			_ = l.heartbeat(beats) // stillHeld reports a loss, and so does the comparison
		})
	})
	return f(func() error { return l.heartbeat(ctx) })
}

var errLockLost = fmt.Errorf("%w: its lock expired", ErrConflict)

// ask makes a request that is harmless to repeat.
func (l *hiveLock) ask(ctx context.Context, question func(context.Context, hiveConnection) error) error {
	lost := false
	err := l.table.catalog.retry(ctx, func(ctx context.Context) error {
		return l.client.ask(ctx, errNoTable, func(ctx context.Context, hive hiveConnection) error {
			err := question(ctx, hive)
			if _, lost = errors.AsType[*metastore.NoSuchLockException](err); lost {
				return nil
			}
			return err
		})
	})
	if lost {
		return errLockLost
	}
	return err
}

func (l *hiveLock) acquire(ctx context.Context, change Change) error {
	state, err := l.request(ctx)
	if err != nil || state == metastore.LockState_ACQUIRED {
		return err
	}
	began, told := time.Now(), false
	defer func() { *change.LockWait += time.Since(began) }()
	var failure error // not for lockPolling to see: a metastore that does not answer has had its tries
	_, err = lockPolling.Do(ctx, func() error {
		failure = l.ask(ctx, func(ctx context.Context, hive hiveConnection) error { // each check is a heartbeat too
			answer, err := hive.CheckLock(ctx, &metastore.CheckLockRequest{Lockid: *l.id})
			if answer != nil {
				state = answer.State
			}
			return err
		})
		switch {
		case failure != nil || state == metastore.LockState_ACQUIRED:
			return nil
		case state != metastore.LockState_WAITING:
			return errLockLost
		case *change.LockWait+time.Since(began) >= l.client.lockTimeout:
			return fmt.Errorf("other writers have held its lock for %v (%s), so nothing was committed: try later, since the lock of a writer that died expires by itself",
				l.client.lockTimeout, lockTimeoutProperty)
		case !told && time.Since(began) > 3*time.Second:
			told = true
			change.Log.Info("waiting for another writer to release the table's lock")
		}
		return retry.Temporary(errors.New("another writer holds its lock"), 0)
	})
	return cmp.Or(err, failure)
}

// request is sent once, since a second would wait behind the first.
func (l *hiveLock) request(ctx context.Context) (state metastore.LockState, _ error) {
	component := metastore.NewLockComponent()
	component.Type, component.Level = metastore.LockType_EXCLUSIVE, metastore.LockLevel_TABLE
	component.Dbname, component.Tablename = l.table.identifier[0], &l.table.identifier[1]
	host, _ := os.Hostname()
	request := &metastore.LockRequest{
		Component: []*metastore.LockComponent{component}, AgentInfo: l.agent,
		User: cmp.Or(os.Getenv("USER"), "icefs"), Hostname: cmp.Or(host, "unknown"),
	}
	ctx, cancel := context.WithTimeout(ctx, l.table.catalog.attemptTimeout)
	defer cancel()
	err := l.client.send(ctx, func(ctx context.Context, hive hiveConnection) error {
		answer, err := hive.Lock(ctx, request)
		if answer == nil {
			return cmp.Or(err, errors.New("the answer names no lock"))
		}
		l.id, state = &answer.Lockid, answer.State
		return nil
	})
	if isHiveAnswer(err) {
		err = fmt.Errorf("%w; if the metastore has no locks, add --conf %s=false, but only if every writer does without them and the metastore "+
			"has the patch HIVE-26882, without which commits can overwrite each other", err, lockProperty)
	}
	if err != nil {
		return state, fmt.Errorf("cannot lock it: %w", err)
	}
	return state, nil
}

func (l *hiveLock) heartbeat(ctx context.Context) error {
	return l.ask(ctx, func(ctx context.Context, hive hiveConnection) error {
		return hive.Heartbeat(ctx, &metastore.HeartbeatRequest{Lockid: l.id})
	})
}

func (l *hiveLock) release(ctx context.Context) error {
	err := l.ask(ctx, func(ctx context.Context, hive hiveConnection) error {
		if l.id == nil {
			shown, err := hive.ShowLocks(ctx, &metastore.ShowLocksRequest{})
			if shown == nil {
				return err
			}
			for _, lock := range shown.Locks {
				if lock.GetAgentInfo() == l.agent {
					l.id = &lock.Lockid
				}
			}
		}
		if l.id == nil {
			return nil
		}
		return hive.Unlock(ctx, &metastore.UnlockRequest{Lockid: *l.id})
	})
	if errors.Is(err, errLockLost) {
		return nil
	}
	return err
}
