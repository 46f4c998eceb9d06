package gcsstore

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/api/storage/v1"

	"icefs/internal/store/objstore"
)

func headerOf(object *storage.Object) objstore.Header {
	modified, _ := time.Parse(time.RFC3339, object.Updated) // a time is only shown
	return objstore.Header{Size: int64(object.Size), Modified: modified, Tag: strconv.FormatInt(object.Generation, 10), WriteID: object.Metadata[writeIDField]}
}

func generationOf(h *objstore.Header) int64 {
	generation, _ := strconv.ParseInt(h.Tag, 10, 64) // Get and headerOf have made it from a number
	return generation
}

func (a *api) Head(ctx context.Context, at objstore.Address) (objstore.Header, error) {
	object, err := a.objects.Get(at.Bucket, at.Key).Context(ctx).Do()
	if err != nil {
		return objstore.Header{}, a.explainAt(ctx, at, err, mayGet)
	}
	if object.Generation == 0 {
		return objstore.Header{}, a.server.NotTheObject()
	}
	return headerOf(object), nil
}

// Get names the generation, which a bucket with versions still serves after it was replaced.
func (a *api) Get(ctx context.Context, at objstore.Address, r objstore.Range, pinned *objstore.Header) (objstore.Download, error) {
	call := a.objects.Get(at.Bucket, at.Key).Context(ctx)
	if pinned != nil {
		call.Generation(generationOf(pinned))
	}
	maps.Copy(call.Header(), a.readKey)
	if r.Length > 0 {
		call.Header().Set("Range", r.String())
	}
	answer, err := call.Download()
	if err != nil {
		return objstore.Download{}, a.explainAt(ctx, at, err, mayGet)
	}
	d := objstore.Download{ContentRange: answer.Header.Get("Content-Range"), ContentLength: answer.ContentLength, Body: answer.Body}
	d.Tag = answer.Header.Get("X-Goog-Generation")
	d.Modified, _ = http.ParseTime(answer.Header.Get("Last-Modified"))
	packedOnTheWay := answer.Header.Get("Content-Encoding") == "gzip" && answer.Header.Get("X-Goog-Stored-Content-Encoding") != "gzip"
	if generationOf(&d.Header) == 0 || packedOnTheWay {
		_ = answer.Body.Close()
		return d, a.server.NotTheObject()
	}
	return d, nil
}

func (a *api) List(ctx context.Context, at objstore.Address, token string, limit int32) (page objstore.Page, err error) {
	call := a.objects.List(at.Bucket).Context(ctx).Prefix(at.Key).Delimiter("/").MaxResults(int64(limit)).
		Fields("kind,nextPageToken,prefixes,items(name,size,generation,updated)")
	if token != "" {
		call.PageToken(token)
	}
	listed, err := call.Do()
	if err != nil {
		return page, a.explain(err, mayList)
	}
	if listed.Kind != "storage#objects" {
		return page, a.server.NotAListing()
	}
	for _, object := range listed.Items {
		if object != nil {
			page.Entries = append(page.Entries, objstore.Entry{Key: object.Name, Header: headerOf(object)})
		}
	}
	for _, prefix := range listed.Prefixes {
		page.Entries = append(page.Entries, objstore.Entry{Key: prefix})
	}
	page.More, page.Next = listed.NextPageToken != "", listed.NextPageToken
	return page, nil
}
