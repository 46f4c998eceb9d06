package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
)

// A Witness checks what a store says of a file against the listing of its folder, since
// a proxy or a lagging server can make either wrong. It lists each folder once, and is safe for concurrent use.
type Witness struct{ listings, goneFolders sync.Map }

type listedFolder struct {
	store Store
	dir   string
}

// Open is the store's Open if both agree: it gives the version that is listed, or fs.ErrNotExist for a file that is not listed.
func (w *Witness) Open(ctx context.Context, s Store, name string) (Object, error) {
	listed, isListed, err := w.find(ctx, s, name)
	if err != nil {
		return nil, err
	}
	if dir, _ := Split(name); !isListed && w.IsGone(ctx, s, dir) {
		return nil, fs.ErrNotExist
	}
	object, err := s.Open(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && isListed:
		return nil, fmt.Errorf("%s is listed with %d bytes, but is not found when it is asked for: check the store, and any proxy", s.URI(name), listed.Size)
	case err != nil:
		return nil, err
	case isListed && listed.Version == object.Info().Version:
		return object, nil
	}
	_ = object.Close()
	return nil, fmt.Errorf("%s is not listed as the %d bytes that came for it: wait if it is being written, or check the store, and any proxy", s.URI(name), object.Info().Size)
}

// IsGone reports whether a store that has folders says that one does not exist. That saves asking for each file in it.
func (w *Witness) IsGone(ctx context.Context, s Store, dir string) bool {
	if dir == "" || s.Capabilities().Flat {
		return false
	}
	if gone, known := w.goneFolders.Load(listedFolder{s, dir}); known {
		return gone.(bool)
	}
	_, err := s.Stat(ctx, dir)
	gone := errors.Is(err, fs.ErrNotExist)
	w.goneFolders.Store(listedFolder{s, dir}, gone)
	return gone
}

// IsEmpty reports whether a store has nothing in it.
func (w *Witness) IsEmpty(ctx context.Context, s Store) (bool, error) {
	infos, err := w.list(ctx, s, "")
	return len(infos) == 0, err
}

func (w *Witness) list(ctx context.Context, s Store, dir string) ([]Info, error) {
	once, known := w.listings.Load(listedFolder{s, dir})
	if !known {
		once, _ = w.listings.LoadOrStore(listedFolder{s, dir}, sync.OnceValues(func() ([]Info, error) { return s.List(ctx, dir) }))
	}
	return once.(func() ([]Info, error))()
}

func (w *Witness) find(ctx context.Context, s Store, name string) (info Info, found bool, _ error) {
	dir, base := Split(name)
	infos, err := w.list(ctx, s, dir)
	switch {
	case errors.Is(err, fs.ErrPermission): // some buckets are never listed, so another kind of request must do
		info, err = s.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return info, false, nil
		}
		return info, err == nil, err
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return info, false, err
	}
	at, found := slices.BinarySearchFunc(infos, base, func(info Info, name string) int { return strings.Compare(info.Name, name) })
	if !found {
		return info, false, nil
	}
	return infos[at], true, nil
}
