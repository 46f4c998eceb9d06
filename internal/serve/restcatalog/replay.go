package restcatalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"icefs/internal/base/task"
	"icefs/internal/catalog"
	"icefs/internal/write/commit/update"
)

// rememberedCommits is how many commits back a resend is known here. The Catalog knows an older one by its snapshot's id.
const rememberedCommits = 10_000

// commits gives a commit that is sent again its first outcome. An engine that hears nothing, or a 5xx, sends the same
// bytes again. If that conflicted with the first, it would report a failure, and its user would add the rows twice.
//
// The same bytes are not always a resend: a property may be set to a, to b, and to a again. And after a failure
// the Catalog is asked again: that changed nothing or, if its outcome is unknown, only the Catalog can find out.
type commits struct {
	catalog Catalog
	running singleflight.Group
	// landed has the metadata location that each commit made, by the request's digest. Whole answers could fill gigabytes,
	// so a resend is shown the latest metadata, as the protocol allows.
	landed *lru.Cache[string, string]
	// inDoubt has the digests of the commits whose outcome is unknown.
	inDoubt *lru.Cache[string, struct{}]
}

func newCommits(served Catalog) *commits {
	landed, _ := lru.New[string, string](rememberedCommits) // it fails only for a size below 1
	inDoubt, _ := lru.New[string, struct{}](rememberedCommits)
	return &commits{catalog: served, landed: landed, inDoubt: inDoubt}
}

func (c *commits) commit(ctx context.Context, r request) (Table, error) {
	var tx update.Transaction
	if err := r.decode(&tx); err != nil {
		return Table{}, err
	}
	digest := fmt.Sprintf("%x %q %q", sha256.Sum256(r.body), []string(r.id.Namespace), r.id.Name)
	for {
		isFirst := false
		outcome, err, _ := c.running.Do(digest, func() (any, error) {
			isFirst = true
			return c.commitOnce(ctx, digest, r.id, &tx)
		})
		// Another commit may have followed the one that this waited for, so without a snapshot it is judged anew.
		if isFirst || err != nil || addsSnapshot(&tx) {
			return outcome.(Table), err
		}
	}
}

func (c *commits) commitOnce(ctx context.Context, digest string, id Identifier, tx *update.Transaction) (Table, error) {
	made, hasLanded := c.landed.Get(digest)
	if !hasLanded {
		return c.apply(ctx, digest, id, tx)
	}
	latest, err := c.catalog.LoadTable(ctx, id)
	switch {
	case errors.Is(err, ErrNoTable):
		return c.apply(ctx, digest, id, tx)
	case err != nil:
		return Table{}, unavailable.with(fmt.Sprintf("this commit has been applied before, but the table cannot be loaded now: %v", err))
	case addsSnapshot(tx), latest.MetadataLocation == made:
		return latest, nil
	}
	defines := definesSomething(tx)
	t, err := c.apply(ctx, digest, id, tx)
	if defines && errors.Is(err, catalog.ErrConflict) && !errors.Is(err, catalog.ErrUnknownOutcome) {
		return latest, nil // the conflict is with its first sending
	}
	return t, err
}

func (c *commits) apply(ctx context.Context, digest string, id Identifier, tx *update.Transaction) (t Table, err error) {
	panicked := task.Guard(func() error {
		t, err = c.catalog.CommitTable(ctx, id, tx)
		return nil
	})
	if panicked != nil {
		err = fmt.Errorf("%w: %w", catalog.ErrUnknownOutcome, panicked)
	}
	switch {
	case err == nil:
		c.landed.Add(digest, t.MetadataLocation)
		c.inDoubt.Remove(digest)
	case errors.Is(err, catalog.ErrUnknownOutcome):
		c.inDoubt.Add(digest, struct{}{})
	case addsSnapshot(tx) && errors.Is(err, update.ErrUnmet): // the table lacks the snapshot, and has moved on
	case c.inDoubt.Contains(digest): // that this sending failed says nothing of the first
		err = fmt.Errorf("%w: sending it again failed too: %w", catalog.ErrUnknownOutcome, err)
	}
	return t, err
}

// addsSnapshot reports whether the same bytes can only be a resend: an engine draws each snapshot's id at random.
func addsSnapshot(tx *update.Transaction) bool { return len(update.All[update.AddSnapshot](tx)) > 0 }

// definesSomething reports whether tx adds a schema, a spec or a sort order, as a new table's does. Each has an id that
// was free when the engine loaded the table, so no engine that has seen this commit sends its bytes again.
func definesSomething(tx *update.Transaction) bool {
	return slices.ContainsFunc(tx.Updates, func(u update.Update) bool {
		switch u.(type) {
		case update.AddSchema, update.AddSpec, update.AddSortOrder:
			return true
		}
		return false
	})
}
