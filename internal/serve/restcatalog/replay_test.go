package restcatalog

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"icefs/internal/catalog"
	"icefs/internal/write/commit/update"
)

const addColumn = `{"requirements":[{"type":"assert-last-assigned-field-id","last-assigned-field-id":1}],"updates":[
	{"action":"add-schema","schema":{"type":"struct","schema-id":1,"fields":[{"id":1,"name":"id","type":"long","required":false},
		{"id":2,"name":"extra","type":"int","required":false}]}},
	{"action":"set-current-schema","schema-id":-1}]}`

func TestAResendGetsTheFirstAnswer(t *testing.T) {
	for name, body := range map[string]string{"snapshot": addSnapshot(1), "column": addColumn, "property": setProperty("a")} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				served := newMemoryCatalog(t)
				proceed := make(chan struct{})
				served.beforeCommit = func(ctx context.Context) error {
					<-proceed
					return ctx.Err()
				}
				c := inProcess(t, served)
				ctx, hangUp := context.WithCancel(t.Context())
				answers := make([]answer, 4)
				var sending sync.WaitGroup
				for i := range answers {
					sending.Go(func() { answers[i] = c(ctx, "POST", tableURL, body) })
				}
				synctest.Wait()
				hangUp()
				close(proceed)
				sending.Wait()
				assert.Equal(t, answers[0], c.send("POST", tableURL, body))
				for _, got := range answers {
					assert.Equal(t, answer{200, answers[0].body}, got)
				}
				assert.Equal(t, 2, served.versions)
			})
		})
	}
}

func TestAResendAfterAnotherCommitStillSucceeds(t *testing.T) {
	for _, body := range []string{addSnapshot(1), addColumn} {
		served := newMemoryCatalog(t)
		c := inProcess(t, served)
		c.send("POST", tableURL, body).metadata(t)
		c.send("POST", tableURL, setProperty("b")).metadata(t)
		assert.Equal(t, "b", c.send("POST", tableURL, body).metadata(t).Properties["p"])
		assert.Equal(t, 3, served.versions)
		assert.Equal(t, "CommitFailedException", c.send("POST", tableURL, body+" ").failure(t).Type, "other bytes are another commit")
		assert.Equal(t, 409, c.send("POST", tablesURL+"/other", body).status, "and so are those for another table")
	}
}

func TestTheSameBytesCanBeANewCommit(t *testing.T) {
	c := inProcess(t, newMemoryCatalog(t))
	for _, value := range []string{"a", "b", "a"} {
		assert.Equal(t, value, c.send("POST", tableURL, setProperty(value)).metadata(t).Properties["p"])
	}
	const rollBack = `{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":2}],
		"updates":[{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":1}]}`
	const rollForward = `{"updates":[{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":2}]}`
	for _, step := range []struct {
		body    string
		current int64
	}{{addSnapshot(1), 1}, {addSnapshot(2), 2}, {rollBack, 1}, {rollForward, 2}, {rollBack, 1}, {rollForward, 2}, {addSnapshot(3), 3}} {
		assert.Equal(t, step.current, c.send("POST", tableURL, step.body).metadata(t).CurrentSnapshotID)
	}
	assert.Equal(t, 409, c.send("POST", tableURL, rollBack).status)
}

func TestAFailureIsNotRemembered(t *testing.T) {
	for _, cause := range []error{errors.New("the store is down"), catalog.ErrUnknownOutcome, catalog.ErrConflict} {
		served := newMemoryCatalog(t)
		c := inProcess(t, served)
		served.beforeCommit = func(context.Context) error { return cause }
		_ = c.send("POST", tableURL, addSnapshot(1)).failure(t)
		served.beforeCommit = nil
		assert.Len(t, c.send("POST", tableURL, addSnapshot(1)).metadata(t).Snapshots, 1)
	}
}

func TestAnUnknownOutcomeStaysSoUntilItIsKnown(t *testing.T) {
	served := newMemoryCatalog(t)
	c := inProcess(t, served)
	send := func(body string, outcome error) int {
		served.beforeCommit = func(context.Context) error { return outcome }
		return c.send("POST", tableURL, body).status
	}
	for _, body := range []string{addSnapshot(1), addColumn} {
		assert.Equal(t, 500, send(body, catalog.ErrUnknownOutcome))
		assert.Equal(t, 500, send(body, errors.New("the store is down")))
	}
	assert.Equal(t, 409, send(addSnapshot(1), update.ErrUnmet))
	assert.Equal(t, 500, send(addColumn, update.ErrUnmet), "it may conflict with itself")
	assert.Equal(t, 200, send(addColumn, nil))
}
