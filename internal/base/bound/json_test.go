package bound

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestJSON(t *testing.T) {
	list := func(items int) string { return "[" + strings.Repeat("0,", items-1) + "0]" }
	for name, c := range map[string]struct{ text, says string }{
		"items at the limit":   {list(maxItems), ""},
		"items over it":        {list(maxItems + 1), "list items"},
		"members":              {"{" + strings.Repeat(`"":0,`, maxMembers) + `"":0}`, "object members"},
		"depth at the limit":   {strings.Repeat("[", maxDepth), ""},
		"depth over it":        {strings.Repeat("[", maxDepth+1), "nests"},
		"in a string":          {`"\"` + strings.Repeat("[", maxDepth+1), ""},
		"after a backslash":    {`"\\"` + strings.Repeat("[", maxDepth+1), "nests"},
		"inside raw items":     {`{"raw":[` + list(maxItems+1) + `]}`, ""},
		"raw items":            {`{"raw":` + list(maxItems+1) + `}`, "list items"},
		"after the raw member": {`{"raw":[],"a":[` + list(maxItems+1) + `]}`, "list items"},
	} {
		if err := JSON([]byte(c.text), "raw"); c.says == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.says, name)
		}
	}
}
