package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
)

var errHidesKeys = errors.New("the catalog shows this encrypted table's snapshots without their keys, so any commit through it " +
	"could erase them: upgrade the catalog, or add --detached")

func (r *restClient) commit(ctx context.Context, t *Table, current entry, change Change) (string, error) {
	if !change.Withdraws && hidesKeys(current.metadata) {
		return "", errHidesKeys
	}
	type identifier struct {
		Namespace []string `json:"namespace"`
		Name      string   `json:"name"`
	}
	last := len(t.identifier) - 1
	body, err := json.Marshal(map[string]any{
		"identifier":   identifier{t.identifier[:last], t.identifier[last]},
		"requirements": append([]any{}, change.Requirements...),
		"updates":      append([]any{}, change.Updates...),
	})
	if err != nil {
		return "", err
	}
	var answer tableAnswer
	ctx, cancel := context.WithTimeout(ctx, 2*t.catalog.attemptTimeout)
	defer cancel()
	err = r.withSession(ctx, func(s *session) error { return s.do(ctx, t.restCall(s, sendCommit, body), &answer) })
	switch f, requested := errors.AsType[*restFailure](err); {
	case answer.MetadataLocation != "":
		return answer.MetadataLocation, nil
	case err == nil:
		return "", UnknownOutcome(errors.New("the answer has no metadata location"))
	case !requested:
		return "", err
	case f.step != sendCommit || !f.connected.Load():
		return "", f.explain()
	case f.status == http.StatusConflict:
		return "", fmt.Errorf("%w (%v)", ErrConflict, f)
	case f.status >= 400 && f.status < 499 && f.status != http.StatusRequestTimeout: // proxies give 408 and 499 when they stop waiting
		return "", f.explain()
	default:
		return "", UnknownOutcome(f)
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
