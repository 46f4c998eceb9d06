package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

var errHidesKeys = errors.New("the catalog shows this encrypted table's snapshots without their keys, so any commit through it " +
	"could erase them: upgrade the catalog, or add --detached")

func (r *restClient) commit(ctx context.Context, t *Table, current entry, change Change) (string, error) {
	if !change.Withdraws && hidesKeys(current.metadata) {
		return "", errHidesKeys
	}
	committed, err := r.update(ctx, t, change.Requirements, change.Updates)
	return committed.Location, err
}

func (r *restClient) update(ctx context.Context, t *Table, requirements, updates []any) (Created, error) {
	type identifier struct {
		Namespace []string `json:"namespace"`
		Name      string   `json:"name"`
	}
	request := map[string]any{
		"identifier":   identifier{t.namespace(), t.name()},
		"requirements": append([]any{}, requirements...),
		"updates":      append([]any{}, updates...),
	}
	return r.change(ctx, t, request, "tables", t.name())
}

func (r *restClient) register(ctx context.Context, t *Table, change Change) (Created, error) {
	return r.change(ctx, t, map[string]any{"name": t.name(), "metadata-location": change.Location}, "register")
}

// stage is needed by the catalogs that keep a table's UUID and location apart from its metadata.
func (r *restClient) stage(ctx context.Context, t *Table, metadata []byte) (staged Staged, _ error) {
	var draft struct {
		Version    int               `json:"format-version"`
		Location   string            `json:"location"`
		Properties map[string]string `json:"properties"`
	}
	if err := json.Unmarshal(metadata, &draft); err != nil {
		return staged, err
	}
	draft.Properties["format-version"] = strconv.Itoa(draft.Version)
	request := map[string]any{"name": t.name(), "stage-create": true, "properties": draft.Properties}
	if draft.Location != "" {
		request["location"] = draft.Location
	}
	inUse := definitionsInUse(metadata)
	for i, member := range []string{"schema", "partition-spec", "write-order"} {
		if inUse[i] != nil {
			request[member] = inUse[i]
		}
	}
	answer, err := r.post(ctx, t, request, "tables")
	if f, requested := errors.AsType[*restFailure](err); requested && f.status == http.StatusConflict {
		return staged, ErrExists
	}
	if err == nil && json.Unmarshal(answer.Metadata, &staged) != nil {
		err = errors.New("the answer has no table metadata: check the catalog's log")
	}
	if err != nil {
		return staged, err
	}
	answer.MetadataLocation = strings.TrimRight(staged.Location, "/") + "/" // it has none yet, and credentials go by prefix
	return staged, r.withSession(ctx, func(s *session) error {
		t.grants.staged = vend(s.config, answer)
		return nil
	})
}

// post sends a request once, to a path beneath the table's namespace.
func (r *restClient) post(ctx context.Context, t *Table, request any, path ...string) (answer tableAnswer, _ error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*t.catalog.attemptTimeout)
	defer cancel()
	err = r.withSession(ctx, func(s *session) error {
		post := t.restCall(s, sendCommit, body)
		post.address = s.address(t.namespace(), path...)
		return s.do(ctx, post, &answer)
	})
	return answer, err
}

// change posts a request that changes the catalog, and says whether it has, has not or may have.
func (r *restClient) change(ctx context.Context, t *Table, request any, path ...string) (Created, error) {
	answer, err := r.post(ctx, t, request, path...)
	switch f, requested := errors.AsType[*restFailure](err); {
	case answer.MetadataLocation != "":
		return Created{answer.MetadataLocation, answer.Metadata}, nil
	case err == nil:
		return Created{}, UnknownOutcome(errors.New("the answer has no metadata location"))
	case !requested:
		return Created{}, err
	case f.step != sendCommit || !f.connected.Load():
		return Created{}, f.explain()
	case f.status == http.StatusConflict:
		return Created{}, fmt.Errorf("%w (%v)", ErrConflict, f)
	case f.status >= 400 && f.status < 499 && f.status != http.StatusRequestTimeout: // proxies give 408 and 499 when they stop waiting
		return Created{}, f.explain()
	default:
		return Created{}, UnknownOutcome(f)
	}
}

// hidesKeys recognises a catalog that does not know a snapshot's key-id. It
// writes each metadata file from what it knows, as it does this answer.
func hidesKeys(answered json.RawMessage) bool {
	type snapshot struct {
		KeyID string `json:"key-id"`
	}
	var metadata struct {
		Properties map[string]any
		Snapshots  []snapshot
	}
	return json.Unmarshal(answered, &metadata) == nil && metadata.Properties["encryption.key-id"] != nil &&
		len(metadata.Snapshots) > 0 && !slices.ContainsFunc(metadata.Snapshots, func(s snapshot) bool { return s.KeyID != "" })
}
