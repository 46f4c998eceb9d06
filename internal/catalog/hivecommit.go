package catalog

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	metastore "github.com/beltran/gohive/hive_metastore"

	"icefs/internal/table/javaform"
	"icefs/internal/table/tablemeta"
)

const (
	locationParameter = "metadata_location"
	previousParameter = "previous_metadata_location"
	hashParameter     = "metadata_hash"
	keyIDParameter    = "encryption.key-id"
)

// ErrRefused, beside ErrUnknownOutcome, says that a metastore answered a commit with an
// error. It may have applied the commit first, but it will not apply it later.
var ErrRefused = errors.New("the metastore refused the commit")

var errCannotCompare = errors.New("a commit without a lock needs metastore.try.direct.sql, so nothing was committed: turn that on in the metastore, or turn locks on")

// commit points the table at a metadata file. A Java writer uses either the
// table's lock or the metastore's comparison, so icefs uses both where it can.
func (h *hiveClient) commit(ctx context.Context, t *Table, current entry, change Change) (string, error) {
	if current.location != change.BaseLocation {
		return "", ErrConflict
	}
	hash := change.hash(current) // it can take seconds, which others should not wait for
	var err error
	if h.locks(change.Base) {
		err = h.withLock(ctx, t, change, func(stillHeld func() error) error {
			if err := h.alter(ctx, t, current, change, hash, true, stillHeld); !errors.Is(err, errCannotCompare) {
				return err
			}
			return h.alter(ctx, t, current, change, hash, false, stillHeld) // no writer can do without the lock here
		})
	} else {
		err = h.alter(ctx, t, current, change, hash, true, func() error { return nil })
	}
	if hash == "" && current.parameters[hashParameter] != "" && (err == nil || errors.Is(err, ErrUnknownOutcome)) {
		change.Log.Warn("icefs cannot be sure how Java hashes this table's metadata, so the commit removes the metastore's metadata_hash: " +
			"engines still load the table, and nothing authenticates metadata.json until their next commit")
	}
	return change.Location, err
}

// alter has the metastore itself check the table's location, if compare is set.
func (h *hiveClient) alter(ctx context.Context, t *Table, loaded entry, change Change, hash string, compare bool, stillHeld func() error) error {
	var table *metastore.Table
	err := t.catalog.retry(ctx, func(ctx context.Context) (err error) {
		table, err = h.getTable(ctx, t)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range []string{locationParameter, hashParameter, keyIDParameter} {
		if table.Parameters[name] != loaded.parameters[name] {
			return ErrConflict
		}
	}
	change.describe(table, hash)
	if err := stillHeld(); err != nil {
		return err
	}
	// An interrupt would leave the outcome unknown, so the call is allowed to finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*t.catalog.attemptTimeout)
	defer cancel()
	environment := map[string]string{"DO_NOT_UPDATE_STATS": "true"}
	if compare {
		environment["expected_parameter_key"], environment["expected_parameter_value"] = locationParameter, change.BaseLocation
	}
	sent := false
	err = h.send(ctx, func(ctx context.Context, hive hiveConnection) error {
		sent = true
		return hive.AlterTableWithEnvironmentContext(ctx, table.DbName, table.TableName, table, &metastore.EnvironmentContext{Properties: environment})
	})
	switch {
	case err == nil || !sent:
		return err
	case isHiveAnswer(err) && compare && strings.Contains(err.Error(), "make sure direct SQL is enabled"): // it compares before it changes anything
		return errCannotCompare
	case isHiveAnswer(err):
		return &hiveRefusal{err}
	}
	return UnknownOutcome(err)
}

type hiveRefusal struct{ error }

func (r *hiveRefusal) Is(target error) bool {
	return target == ErrRefused || target == ErrUnknownOutcome
}

// send makes a request once, at the address that answered last.
func (h *hiveClient) send(ctx context.Context, request func(context.Context, hiveConnection) error) error {
	return h.connect(ctx, h.addresses[h.preferred.Load()], request)
}

// locks goes by the table's property first, as Java does.
func (h *hiveClient) locks(meta *tablemeta.Metadata) bool {
	if enabled, set := meta.Properties["engine.hive.lock-enabled"]; set {
		return strings.EqualFold(enabled, "true")
	}
	return !h.lockless
}

// hash returns the new file's metadata_hash, or "" for none. A wrong one makes the table
// unloadable, so javaform must be sure, and must have been right about the file before.
func (c Change) hash(current entry) string {
	if current.parameters[keyIDParameter] == "" {
		return ""
	}
	before, _, err := javaform.Of(c.Base)
	recorded := current.parameters[hashParameter]
	if err != nil || recorded != hashOf(before) && (recorded != "" || !bytes.Equal(before, c.Base.Raw)) {
		return ""
	}
	if recorded == "" {
		return firstHash(c.Next)
	}
	return sureHash(c.Next)
}

// firstHash is "" if it would vouch for a snapshot that anyone could have forged.
func firstHash(meta *tablemeta.Metadata) string {
	if slices.ContainsFunc(meta.Snapshots, func(s tablemeta.Snapshot) bool { return s.Key.IsZero() }) {
		return ""
	}
	return sureHash(meta)
}

func sureHash(meta *tablemeta.Metadata) string {
	form, sure, err := javaform.Of(meta)
	if err != nil || !sure {
		return ""
	}
	return hashOf(form)
}
