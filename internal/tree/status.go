package tree

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"os"
	"runtime"
	"sync/atomic"

	"icefs/cache"
	"icefs/internal/base/logging"
	"icefs/internal/base/metrics"
	"icefs/internal/base/text"
	"icefs/internal/store"
	"icefs/internal/table/inventory"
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
	Index             metaindex.Progress `json:"index"`
	Doubts            []Doubt            `json:"doubts"`
	// These let a command that is given the mount open the stored table.
	Discovered bool     `json:"discovered"`
	Mappings   []string `json:"mappings,omitempty"`
	Catalog    string   `json:"catalog,omitempty"`
	Health
}

// Health is the part of status.json that is about the whole mount.
type Health struct {
	Writable     bool                 `json:"writable"`
	PID          int                  `json:"pid"`
	Goroutines   int                  `json:"goroutines"`
	Cache        cache.Stats          `json:"cache"`
	Requests     map[string]int64     `json:"requests"`
	Refresh      metrics.RefreshState `json:"refresh"`
	LogFile      string               `json:"log_file,omitempty"`
	RecentErrors []logging.Entry      `json:"recent_errors"`
}

// Health returns the state of the mount that has these options.
func (o Options) Health(writable bool, dialer *store.Dialer, logger *slog.Logger) Health {
	health := Health{
		Writable: writable, PID: os.Getpid(), Goroutines: runtime.NumGoroutine(), Cache: o.Cache.Stats(),
		Requests: dialer.Counts(), Refresh: o.Metrics.Refreshes.State(), RecentErrors: []logging.Entry{},
	}
	if log := logging.Behind(logger); log != nil {
		health.LogFile, health.RecentErrors = log.File(), log.Recent()
	}
	return health
}

func (v *view) writeStatus(ctx context.Context, dst io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, DoubtsTimeout)
	defer cancel()
	t := v.table
	s := status{
		Folder: t.Files().Folder().URI(""), Location: t.Meta().Location, TableUUID: t.Meta().UUID, FormatVersion: t.Meta().FormatVersion,
		Metadata: t.Source().URI(), MetadataChosen: t.Source().How, Snapshots: len(t.History().Snapshots()), Encrypted: t.Meta().Encrypted(),
		Discovered: t.Source().Discovered, Index: t.Files().Index().Progress(), Doubts: v.doubts(ctx), Health: v.options.Health(v.writable, t.Options().Dialer, t.Log()),
	}
	if current := t.Meta().Current(); current != nil {
		s.CurrentSnapshotID = &current.ID
	}
	for _, mapping := range t.Options().Mappings {
		s.Mappings = append(s.Mappings, mapping.Recorded+"="+mapping.Actual)
	}
	if t.Options().Catalog != nil {
		s.Catalog = t.Options().Catalog.Kind()
	}
	maps.Copy(s.Requests, map[string]int64{"stat": v.counts.stats.Load(), "list": v.counts.lists.Load(), "open": v.counts.opens.Load()})
	return text.NewJSONEncoder(dst).Encode(s)
}

// writeFiles writes .icefs/files.jsonl.
func (v *view) writeFiles(ctx context.Context, dst io.Writer) error {
	out := bufio.NewWriterSize(dst, 64<<10)
	encoder := text.NewJSONEncoder(out)
	err := inventory.Each(ctx, v.table, func(r inventory.Record) error { return encoder.Encode(&r) })
	return cmp.Or(err, out.Flush())
}
