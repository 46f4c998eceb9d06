package objstore

import "strings"

// An Origin is what an answer's headers say about who sent it.
type Origin struct {
	// Stamped is set if the answer has the service's own id for the request. Not every server sends one.
	Stamped     bool
	ContentType string
}

// CheckObject refuses a successful answer that is a proxy's page, which would otherwise pass for a damaged object.
func (s Server) CheckObject(h Header, from Origin) error {
	hasVersion := h.Tag != "" || !h.Modified.IsZero()
	isPage := !from.Stamped && strings.HasPrefix(strings.ToLower(from.ContentType), "text/html")
	if hasVersion && !isPage {
		return nil
	}
	return s.NotTheObject()
}

// NotTheObject is the failure for an answer that did not come from the service, or was changed on the way.
func (s Server) NotTheObject() *Failure {
	return &Failure{Cause: s.Address + " answered with something that is not the stored object", Remedy: "check " + s.Property + ", and any proxy"}
}
