package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	metastore "github.com/beltran/gohive/hive_metastore"
)

// LocationProperty is the property of a namespace that names the folder for its new tables.
const LocationProperty = "location"

const commentProperty = "comment"

// ErrNamespaceExists is the conflict of a new namespace with one that is there.
var ErrNamespaceExists error = existsError("namespace")

// A namespacer is a client that can describe and add namespaces. createNamespace is never repeated.
type namespacer interface {
	namespace(ctx context.Context, namespace []string) (map[string]string, error)
	createNamespace(ctx context.Context, namespace []string, properties map[string]string) error
}

// Namespace returns a namespace's properties, or ErrNotFound.
func (c *Catalog) Namespace(ctx context.Context, namespace []string) (properties map[string]string, err error) {
	client, describes := c.client.(namespacer)
	switch {
	case len(namespace) > 1 && c.kind != "rest":
		err = errNoNamespace
	case describes:
		err = c.retry(ctx, func(ctx context.Context) (err error) {
			properties, err = client.namespace(ctx, namespace)
			return err
		})
	default:
		var all [][]string
		all, err = c.Namespaces(ctx, nil)
		if err == nil && !slices.ContainsFunc(all, func(other []string) bool { return slices.Equal(other, namespace) }) {
			err = errNoNamespace
		}
	}
	return properties, c.aboutNamespace(namespace, err)
}

// CreateNamespace adds a namespace, in the folder that the catalog has in mind for it.
func (c *Catalog) CreateNamespace(ctx context.Context, namespace []string, properties map[string]string) error {
	client, creates := c.client.(namespacer)
	if !creates || len(namespace) > 1 && c.kind != "rest" {
		return c.aboutNamespace(namespace, fmt.Errorf("%w: icefs adds namespaces only to REST catalogs, and those of one level to Hive", errors.ErrUnsupported))
	}
	ctx, cancel := context.WithTimeout(ctx, 2*c.attemptTimeout)
	defer cancel()
	return c.aboutNamespace(namespace, client.createNamespace(ctx, namespace, properties))
}

func (c *Catalog) aboutNamespace(namespace []string, err error) error {
	if err == nil {
		return nil
	}
	return c.secrets.hide(fmt.Errorf("namespace %s in %s: %w", strings.Join(namespace, "."), c.title, err))
}

func (h *hiveClient) namespace(ctx context.Context, namespace []string) (map[string]string, error) {
	properties := map[string]string{}
	err := h.ask(ctx, errNoNamespace, func(ctx context.Context, hive hiveConnection) error {
		database, err := hive.GetDatabase(ctx, namespace[0])
		if database != nil {
			maps.Copy(properties, database.Parameters)
			properties[LocationProperty] = database.LocationUri
			if database.Description != "" {
				properties[commentProperty] = database.Description
			}
		}
		return err
	})
	return properties, err
}

// createNamespace names the folder as Java does, since a metastore takes none for an empty path.
func (h *hiveClient) createNamespace(ctx context.Context, namespace []string, properties map[string]string) error {
	warehouse := h.warehouse
	if warehouse == "" {
		standard, err := h.namespace(ctx, []string{"default"})
		if err != nil {
			return fmt.Errorf("cannot tell where its folder goes (%v): add --conf warehouse=FOLDER", err)
		}
		warehouse = standard[LocationProperty]
	}
	database := &metastore.Database{
		Name: namespace[0], Description: properties[commentProperty], Parameters: map[string]string{},
		LocationUri: strings.TrimRight(warehouse, "/") + "/" + namespace[0] + ".db",
	}
	maps.Copy(database.Parameters, properties)
	delete(database.Parameters, commentProperty)
	var answer error
	err := h.send(ctx, func(ctx context.Context, hive hiveConnection) error {
		answer = hive.CreateDatabase(ctx, database)
		return answer
	})
	if _, exists := errors.AsType[*metastore.AlreadyExistsException](answer); exists {
		return ErrNamespaceExists
	}
	return err
}

func (r *restClient) namespace(ctx context.Context, namespace []string) (map[string]string, error) {
	var answer struct{ Properties map[string]string }
	err := r.withSession(ctx, func(s *session) error {
		return s.do(ctx, call{step: askList, address: s.address(namespace)}, &answer)
	})
	return answer.Properties, err
}

func (r *restClient) createNamespace(ctx context.Context, namespace []string, properties map[string]string) error {
	if properties == nil {
		properties = map[string]string{}
	}
	body, err := json.Marshal(map[string]any{"namespace": namespace, "properties": properties})
	if err != nil {
		return err
	}
	err = r.withSession(ctx, func(s *session) error {
		return s.do(ctx, call{step: askList, address: s.address(nil), body: body}, new(struct{}))
	})
	if f, requested := errors.AsType[*restFailure](err); requested && f.status == http.StatusConflict {
		return ErrNamespaceExists
	}
	return err
}

// Exists reports whether the catalog has an Iceberg table of this name.
func (t *Table) Exists(ctx context.Context) (bool, error) {
	err := t.exclusively(ctx, func() error {
		_, err := t.load(ctx)
		return err
	})
	if errors.Is(err, ErrNotFound) || errors.Is(err, errNotIceberg) {
		return false, nil
	}
	return err == nil, err
}

// UsualLocation returns where catalogs put a new table unless they make up a folder for each, or "" if the namespace does not say.
func (t *Table) UsualLocation(ctx context.Context) (string, error) {
	properties, err := t.catalog.Namespace(ctx, t.namespace())
	if properties[LocationProperty] == "" {
		return "", err
	}
	return strings.TrimRight(properties[LocationProperty], "/") + "/" + t.name(), err
}
