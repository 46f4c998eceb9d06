package gcsstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/googleapi"

	"icefs/internal/store/objstore"
)

// explainAt is explain for a request about one object. A 404 may also be for
// the bucket, or come from a proxy, so only its words can say that the object is missing.
func (a *api) explainAt(ctx context.Context, at objstore.Address, err error, permission string) error {
	answer, answered := errors.AsType[*googleapi.Error](err)
	if !answered || answer.Code != http.StatusNotFound {
		return a.explain(err, permission)
	}
	words := wordsOf(answer)
	if strings.HasPrefix(words, "No such object") {
		return objstore.NoSuchObject()
	}
	if words != http.StatusText(http.StatusNotFound) {
		return a.explain(err, permission)
	}
	// Emulators say no more than that, for an object and for a bucket. A listing tells which.
	page, listErr := a.List(ctx, at, "", 1)
	if listErr != nil {
		return listErr
	}
	if slices.ContainsFunc(page.Entries, func(e objstore.Entry) bool { return e.Key == at.Key }) {
		return a.explain(err, permission)
	}
	return objstore.NoSuchObject()
}

// wordsOf returns a refusal's message. The SDK leaves that of a download unparsed, and it may be JSON or plain text.
func wordsOf(answer *googleapi.Error) string {
	var body struct{ Error struct{ Message string } }
	_ = json.Unmarshal([]byte(answer.Body), &body)
	return cmp.Or(answer.Message, body.Error.Message, strings.TrimSpace(answer.Body))
}
