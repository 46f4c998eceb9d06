package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"icefs/internal/store"
)

const hadoopStaging = "_temporary"

// isStaging knows the folders in which Hadoop, Spark and Hive keep a job's output until it commits.
func isStaging(name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return name == hadoopStaging || slices.ContainsFunc([]string{".spark-staging-", ".hive-staging", "_task_tmp.", "_tmp.", "__magic"}, hasPrefix)
}

// checkCommitted refuses a file that lies among a job's output, but may be from one that is running or has failed.
func (p *surroundings) checkCommitted(ctx context.Context, s source) error {
	own, name := store.Split(s.target)
	for _, folder := range foldersAbove(s.target) {
		if _, isKnown := p.unfinished[folder]; !isKnown {
			_, found, err := p.stat(ctx, folder, hadoopStaging)
			if err != nil {
				return err
			}
			p.unfinished[folder] = found
		}
		if p.unfinished[folder] {
			if err := p.checkBeforeSuccess(ctx, folder, own, name); err != nil {
				return err
			}
		}
		if _, base := store.Split(folder); !strings.Contains(base, "=") { // it is no partition, so the job's output ends here
			break
		}
	}
	return p.checkDatabricks(ctx, own, name)
}

// checkBeforeSuccess passes a file that an earlier job left. Tasks may move theirs into place before their job commits.
func (p *surroundings) checkBeforeSuccess(ctx context.Context, output, folder, name string) error {
	success, hasSucceeded, err := p.stat(ctx, output, "_SUCCESS")
	if err != nil {
		return err
	}
	file, _, err := p.stat(ctx, folder, name)
	if err != nil || hasSucceeded && !file.ModTime.After(success.ModTime) {
		return err
	}
	return fmt.Errorf("it may be part of the output of a job that is running or has failed, since %s has %s and no later _SUCCESS: "+
		"wait for the job or run it again, or remove %[2]s if the files are complete", output, hadoopStaging)
}

// databricksFile has the number of the transaction that wrote it.
var databricksFile = regexp.MustCompile(`^part-\d+-tid-(\d+)-`)

// checkDatabricks follows _started_N and _committed_N. Files that failed or were overwritten stay until a vacuum.
func (p *surroundings) checkDatabricks(ctx context.Context, folder, name string) error {
	match := databricksFile.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	names, err := p.namesIn(ctx, folder)
	if err != nil {
		return err
	}
	removed, err := p.removedFrom(ctx, folder, names)
	if err != nil {
		return err
	}
	has := func(sorted []string, name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	}
	if has(removed, name) || has(names, "_started_"+match[1]) && !has(names, "_committed_"+match[1]) {
		return errors.New("the _started and _committed files beside it say that Databricks has overwritten it, or never committed it: VACUUM the folder first")
	}
	return nil
}

const maxCommitSize = 64 << 20

// removedFrom returns the sorted names that a folder's commits have removed.
func (p *surroundings) removedFrom(ctx context.Context, folder string, names []string) ([]string, error) {
	removed, isKnown := p.removed[folder]
	if isKnown {
		return removed, nil
	}
	for _, name := range names {
		if !strings.HasPrefix(name, "_committed_") {
			continue
		}
		object, err := p.Dialer.OpenFile(ctx, store.Join(folder, name))
		if err != nil {
			return nil, err
		}
		var commit struct{ Removed []string }
		err = json.NewDecoder(io.NewSectionReader(object, 0, min(object.Info().Size, maxCommitSize))).Decode(&commit)
		err = errors.Join(err, object.Close())
		if err != nil {
			return nil, fmt.Errorf("%s, which says whether it counts, is not JSON of at most %d bytes: %w", name, maxCommitSize, err)
		}
		removed = append(removed, commit.Removed...)
	}
	slices.Sort(removed)
	p.removed[folder] = removed
	return removed, nil
}
