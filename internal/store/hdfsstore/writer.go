package hdfsstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"icefs/internal/base/retry"
	"icefs/internal/store"
)

// A writer fills a file under a hidden name, and then renames it.
type writer struct {
	ctx        context.Context
	folder     *folder
	name, temp string
	replace    bool
	link       *link
	file       *hdfs.FileWriter
	forget     func() bool
	isDone     bool
}

func (f *folder) Create(ctx context.Context, name string, options store.CreateOptions) (store.Writer, error) {
	full, err := f.pathOf(name)
	if err != nil {
		return nil, writeError(err)
	}
	w := &writer{ctx: ctx, folder: f, name: name, replace: options.Replace}
	err = f.cluster.do(ctx, request{uri: f.URI(name), count: &f.cluster.puts, keep: true, run: func(l *link) error {
		w.link, w.temp = l, store.TempPrefix+rand.Text()
		defaults, err := l.ServerDefaults()
		if err == nil {
			err = l.MkdirAll(path.Dir(full), 0o777&^f.cluster.umask)
		}
		if err == nil {
			w.file, err = l.CreateFile(path.Join(path.Dir(full), w.temp), defaults.Replication, defaults.BlockSize, 0o666&^f.cluster.umask)
		}
		return err
	}})
	if err != nil {
		return nil, writeError(err)
	}
	const heartbeat = 30 * time.Second // a datanode is silent for that long if the writer is
	w.link.timeout.Add(int64(2 * heartbeat))
	w.forget = context.AfterFunc(ctx, w.link.sever)
	return w, nil
}

func (w *writer) failure(err error) error {
	if err == nil {
		return nil
	} else if w.ctx.Err() != nil {
		return w.ctx.Err()
	}
	err, _ = explain(err)
	return writeError(fmt.Errorf("%s: %w", w.folder.URI(w.name), err))
}

func (w *writer) Write(p []byte) (int, error) {
	if len(p) == 0 { // the library would begin a block, and an empty one never completes
		return 0, nil
	}
	n, err := w.file.Write(p)
	w.folder.cluster.bytesWritten.Add(int64(n))
	return n, w.failure(err)
}

func (w *writer) Commit() error {
	defer w.Abort()
	// The namenode completes a file only once a datanode has reported its last block.
	_, err := retry.Policy{Tries: 40, MinWait: 5 * time.Millisecond, MaxWait: time.Second}.Do(w.ctx, func() error {
		err := w.file.Close()
		if hdfs.IsErrReplicating(err) {
			return retry.Temporary(err, 0)
		}
		return err
	})
	if err != nil {
		return w.failure(err)
	}
	w.forget()
	w.link.timeout.Store(int64(w.folder.cluster.patience.Socket))
	if w.link.open.Err() == nil {
		w.folder.cluster.putBack(w.link)
		w.link = nil
	}
	var id uint64
	err = w.folder.at(w.ctx, w.name, &w.folder.cluster.puts, func(l *link, full string) error {
		temp := path.Join(path.Dir(full), w.temp)
		if id == 0 {
			ours, err := l.Stat(temp)
			if err != nil {
				return err
			}
			id = statusOf(ours).GetFileId()
		}
		switch there, err := l.Stat(full); {
		case err == nil && statusOf(there).GetFileId() == id: // the answer to an earlier try was lost
			return nil
		case err == nil && !w.replace:
			return fs.ErrExist
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		}
		store.CrashPoint()
		return l.Rename(temp, full)
	})
	w.isDone = err == nil
	return writeError(err)
}

func (w *writer) Abort() {
	if w.forget(); w.link != nil {
		w.link.sever()
		_ = w.file.Abandon() // ends its goroutines
		w.link.close()
		w.link = nil
	}
	if !w.isDone {
		w.isDone = true
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), w.folder.cluster.patience.Socket)
		defer cancel()
		_ = w.folder.Remove(ctx, path.Join(path.Dir(w.name), w.temp)) // at worst a hidden file stays
	}
}
