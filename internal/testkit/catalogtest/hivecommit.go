package catalogtest

import (
	"context"
	"errors"
	"slices"

	metastore "github.com/beltran/gohive/hive_metastore"
)

// ErrHangUp, from State.Around, makes the metastore close the connection without an answer.
var ErrHangUp = errors.New("hang up")

// A Lock is a request for the table's lock in Hive. The first in State.Locks holds it.
type Lock struct {
	ID    int64
	Agent string
}

// around runs a call that changes the metastore, through State.Around if that is set.
func (h hiveHandler) around(method string, call func(*State) error) error {
	locked := func() (err error) {
		h.catalog.With(func(s *State) { err = call(s) })
		return err
	}
	around := h.catalog.State().Around
	if around == nil {
		return locked()
	}
	err := around(method, locked)
	if errors.Is(err, ErrHangUp) {
		_ = h.conn.Close()
	}
	return err
}

func (s *State) lockState(id int64) (*metastore.LockResponse, error) {
	switch slices.IndexFunc(s.Locks, func(l Lock) bool { return l.ID == id }) {
	case -1:
		return nil, &metastore.NoSuchLockException{Message: "no such lock"}
	case 0:
		return &metastore.LockResponse{Lockid: id, State: metastore.LockState_ACQUIRED}, nil
	}
	return &metastore.LockResponse{Lockid: id, State: metastore.LockState_WAITING}, nil
}

func (h hiveHandler) Lock(_ context.Context, request *metastore.LockRequest) (answer *metastore.LockResponse, _ error) {
	err := h.around("lock", func(s *State) (err error) {
		s.lastLockID++
		s.Locks = append(slices.Clip(s.Locks), Lock{s.lastLockID, request.AgentInfo})
		answer, err = s.lockState(s.lastLockID)
		return err
	})
	return answer, err
}

func (h hiveHandler) CheckLock(_ context.Context, request *metastore.CheckLockRequest) (answer *metastore.LockResponse, _ error) {
	err := h.around("check_lock", func(s *State) (err error) {
		answer, err = s.lockState(request.Lockid)
		return err
	})
	return answer, err
}

func (h hiveHandler) Heartbeat(_ context.Context, request *metastore.HeartbeatRequest) error {
	return h.around("heartbeat", func(s *State) error {
		_, err := s.lockState(request.GetLockid())
		return err
	})
}

func (h hiveHandler) Unlock(_ context.Context, request *metastore.UnlockRequest) error {
	return h.around("unlock", func(s *State) error {
		s.Locks = slices.DeleteFunc(slices.Clone(s.Locks), func(l Lock) bool { return l.ID == request.Lockid })
		return nil
	})
}

func (h hiveHandler) ShowLocks(context.Context, *metastore.ShowLocksRequest) (*metastore.ShowLocksResponse, error) {
	answer := &metastore.ShowLocksResponse{Locks: []*metastore.ShowLocksResponseElement{}}
	for _, lock := range h.catalog.State().Locks {
		answer.Locks = append(answer.Locks, &metastore.ShowLocksResponseElement{Lockid: lock.ID, AgentInfo: &lock.Agent})
	}
	return answer, nil
}

func (h hiveHandler) AlterTableWithEnvironmentContext(_ context.Context, _, _ string, table *metastore.Table, environment *metastore.EnvironmentContext) error {
	return h.around("alter", func(s *State) error {
		if name, compares := environment.Properties["expected_parameter_key"]; compares && s.Parameters[name] != environment.Properties["expected_parameter_value"] {
			return &metastore.MetaException{Message: "The table has been modified."}
		}
		s.Parameters = table.Parameters
		return nil
	})
}

// CreateTable makes db.t, after State.Parameters was set to nil.
func (h hiveHandler) CreateTable(_ context.Context, table *metastore.Table) error {
	return h.around("create", func(s *State) error {
		if s.Parameters != nil {
			return &metastore.AlreadyExistsException{Message: "it exists"}
		}
		s.Parameters = table.Parameters
		return nil
	})
}
