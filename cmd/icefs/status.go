package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"icefs/internal/base/task"
	"icefs/internal/base/text"
	"icefs/internal/host/mounts"
	"icefs/internal/tree"
)

// statusPatience is how long a daemon may take to give its status.
const statusPatience = 5 * time.Second

func newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status [MOUNTPOINT...]",
		Short: "List this machine's icefs mounts and their health",
		Long: `Status lists the icefs mounts, or only those named, and exits with 1 unless all
that you may look into are healthy. A mount's state is one of:

  ok               it answers, and its latest refresh worked
  refresh-failing  it still shows an older commit
  tables-failing   some tables of a warehouse cannot be opened
  in-doubt         what it shows may be outdated, forged or cut short
  stale            its daemon has ended: run icefs unmount
  unresponsive     its daemon did not answer in 5 seconds
  forbidden        it is another user's`,
		Example: "  icefs status\n  icefs status /mnt/orders --json",
	}
	asJSON := command.Flags().Bool("json", false, "print one JSON object for each mount")
	command.RunE = func(command *cobra.Command, args []string) error {
		list, err := chooseMounts(args)
		if err != nil {
			return err
		}
		rows, encoder := newGrid("", "MOUNTPOINT", "STATE", "SOURCE", "REASON"), text.NewJSONEncoder(os.Stdout)
		var failure error
		examine := func(mount mounts.Mount) (mountHealth, error) { return examineMount(command.Context(), mount), nil }
		err = task.Ordered(slices.Values(list), len(list), examine, func(_ mounts.Mount, health mountHealth, err error) error {
			if health.State != "ok" && health.State != "forbidden" {
				failure = exitStatus(exitFailed)
			}
			if *asJSON {
				return cmp.Or(err, encoder.Encode(health))
			}
			return cmp.Or(err, rows.add(health.Mountpoint, health.State, health.Source, orDash(health.Reason)))
		})
		switch {
		case err != nil || *asJSON:
		case len(list) == 0:
			summarize("There is no icefs mount.")
		default:
			err = rows.flush()
		}
		return cmp.Or(err, failure)
	}
	return command
}

func chooseMounts(named []string) (chosen []mounts.Mount, err error) {
	all := mounts.List()
	if len(named) == 0 {
		return all, nil
	}
	for _, name := range named {
		mountpoint := mounts.Resolve(name)
		i := slices.IndexFunc(all, func(mount mounts.Mount) bool { return mount.Mountpoint == mountpoint })
		if i < 0 {
			return nil, mounts.NotMounted(mountpoint)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// mountHealth is a line of `status --json`.
type mountHealth struct {
	Mountpoint  string     `json:"mountpoint"`
	Source      string     `json:"source"`
	State       string     `json:"state"`
	Reason      *string    `json:"reason"`
	PID         *int       `json:"pid"`
	LastRefresh *time.Time `json:"last_refresh"`
}

func examineMount(ctx context.Context, mount mounts.Mount) mountHealth {
	health := mountHealth{Mountpoint: mount.Mountpoint, Source: mount.Source, State: "ok"}
	status, err := readStatus(ctx, mount.Mountpoint)
	if err == nil {
		health.PID = &status.PID
	}
	if since := status.Refresh.LastSuccess; !since.IsZero() {
		health.LastRefresh = &since
	}
	switch {
	case mounts.IsDisconnected(err):
		health.State, health.Reason = "stale", new("its daemon has ended: run `"+text.Shell("icefs", "unmount", mount.Mountpoint)+"`")
	case errors.Is(err, fs.ErrPermission):
		health.State = "forbidden"
	case err != nil:
		health.State, health.Reason = "unresponsive", new(err.Error())
	case status.Refresh.Error != nil:
		health.State, health.Reason = "refresh-failing", new(fmt.Sprintf("last refreshed at %s: %s", health.LastRefresh.Format(time.RFC3339), *status.Refresh.Error))
	case len(status.Failed) > 0:
		first := slices.Min(slices.Collect(maps.Keys(status.Failed)))
		health.State, health.Reason = "tables-failing", new(fmt.Sprintf("%d of %d; %s: %s", len(status.Failed), status.Tables, first, status.Failed[first]))
	case len(status.Doubts) > 0:
		health.State, health.Reason = "in-doubt", new(describeDoubts(status.Doubts))
	case len(status.TableDoubts) > 0:
		first := slices.Min(slices.Collect(maps.Keys(status.TableDoubts)))
		health.State, health.Reason = "in-doubt", new(fmt.Sprintf("%d of %d; %s: %s", len(status.TableDoubts), status.Tables, first, describeDoubts(status.TableDoubts[first])))
	}
	return health
}

func describeDoubts(doubts []tree.Doubt) string {
	lines := make([]string, len(doubts))
	for i, doubt := range doubts {
		lines[i] = string(doubt.Doubt) + ": " + doubt.Reason
	}
	return strings.Join(lines, "; ")
}

// mountStatus is what commands need from the status.json of a table or a warehouse.
type mountStatus struct {
	tree.Health
	Folder, Metadata, Catalog, Warehouse string
	TableUUID                            string `json:"table_uuid"`
	Discovered                           bool
	Mappings                             []string
	Tables                               int
	Failed                               map[string]string
	Doubts                               []tree.Doubt
	TableDoubts                          map[string][]tree.Doubt `json:"table_doubts"`
}

func readStatus(ctx context.Context, root string) (status mountStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	data, err := task.Await(ctx, func() ([]byte, error) { return os.ReadFile(filepath.Join(root, tree.SpecialDir, "status.json")) })
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("its daemon has not answered in %v", statusPatience)
	}
	if err == nil {
		err = json.Unmarshal(data, &status)
	}
	return status, err
}
