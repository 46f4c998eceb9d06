package catalog

import (
	"errors"
	"net/http"
	"strings"
)

// KindIn returns the kind of the catalog that some properties name, or "".
func KindIn(properties map[string]string) string {
	switch uri := strings.ToLower(strings.TrimSpace(properties["uri"])); {
	case strings.HasPrefix(uri, "thrift:"):
		return "hive"
	case strings.HasPrefix(uri, "http"):
		return "rest"
	case properties["glue.id"] != "" || properties["glue.endpoint"] != "":
		return "glue"
	}
	return ""
}

// IsHidden reports whether an error says that a table or a listing is not there for this user, rather than that the catalog failed.
func IsHidden(err error) bool {
	f, isREST := errors.AsType[*restFailure](err)
	if !isREST {
		return errors.Is(err, ErrNotFound)
	}
	switch f.status {
	case http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented:
		return true
	}
	return false
}
