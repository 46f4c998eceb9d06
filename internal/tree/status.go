package tree

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"runtime"
	"sync/atomic"

	"icefs/cache"
	"icefs/internal/base/logging"
	"icefs/internal/base/text"
	"icefs/internal/table"
	"icefs/metaindex"
)

type counters struct{ stats, lists, opens atomic.Int64 }

// status is .icefs/status.json.
type status struct {
	Folder            string             `json:"folder"`
	Location          string             `json:"location"`
	TableUUID         string             `json:"table_uuid"`
	FormatVersion     int                `json:"format_version"`
	Metadata          string             `json:"metadata"`
	MetadataChosen    string             `json:"metadata_chosen"`
	CurrentSnapshotID *int64             `json:"current_snapshot_id,string"`
	Snapshots         int                `json:"snapshots"`
	Encrypted         bool               `json:"encrypted"`
	Writable          bool               `json:"writable"`
	PID               int                `json:"pid"`
	Goroutines        int                `json:"goroutines"`
	Index             metaindex.Progress `json:"index"`
	Cache             cache.Stats        `json:"cache"`
	Requests          map[string]int64   `json:"requests"`
	LogFile           string             `json:"log_file,omitempty"`
	RecentErrors      []logging.Entry    `json:"recent_errors"`
}

func (v *view) writeStatus(_ context.Context, dst io.Writer) error {
	t := v.table
	s := status{
		Folder: t.Folder.URI(""), Location: t.Meta.Location, TableUUID: t.Meta.UUID, FormatVersion: t.Meta.FormatVersion,
		Metadata: t.Source.URI(), MetadataChosen: t.Source.How, Snapshots: len(t.Snapshots), Encrypted: t.Meta.Encrypted(),
		Writable: v.writable, PID: os.Getpid(), Goroutines: runtime.NumGoroutine(), Index: t.Index.Progress(), Cache: v.options.Cache.Stats(), RecentErrors: []logging.Entry{},
		Requests: map[string]int64{"stat": v.counts.stats.Load(), "list": v.counts.lists.Load(), "open": v.counts.opens.Load()},
	}
	if current := t.Meta.Current(); current != nil {
		s.CurrentSnapshotID = &current.ID
	}
	maps.Copy(s.Requests, t.Dialer.Counts())
	if log := logging.Behind(t.Log); log != nil {
		s.LogFile, s.RecentErrors = log.File(), log.Recent()
	}
	return text.NewJSONEncoder(dst).Encode(s)
}

// writeFiles writes .icefs/files.jsonl.
func (v *view) writeFiles(ctx context.Context, dst io.Writer) error {
	out := bufio.NewWriterSize(dst, 64<<10)
	encoder := text.NewJSONEncoder(out)
	err := v.table.Records(ctx, func(r table.Record) error { return encoder.Encode(&r) })
	return cmp.Or(err, out.Flush())
}
