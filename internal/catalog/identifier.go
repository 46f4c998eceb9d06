package catalog

import (
	"fmt"
	"strings"
)

// TableAt is Table for the levels of a namespace and then a name, which may hold dots.
func (c *Catalog) TableAt(identifier []string) (*Table, error) {
	if len(identifier) > 2 && c.kind != "rest" {
		return nil, fmt.Errorf("a %s catalog has no nested namespace such as %q: write database.table", c.kind, strings.Join(identifier[:len(identifier)-1], "."))
	}
	return c.table(identifier), nil
}
