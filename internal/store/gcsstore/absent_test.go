package gcsstore

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"icefs/internal/base/fault"
	"icefs/internal/testkit/testserver"
)

func TestOnlyA404ForTheObjectMeansThatItIsMissing(t *testing.T) {
	const noObject, noBucket = "No such object: lake/f.bin", "The specified bucket does not exist."
	for _, c := range []struct {
		answer testserver.Fault
		on     string
		want   fault.Status
	}{
		{refusal(404, "notFound", noObject), "f.bin", fault.Missing},
		{testserver.Answer(404, "text/html", noObject), "f.bin", fault.Missing},
		{refusal(404, "notFound", noBucket), "f.bin", fault.Unreadable},
		{testserver.Answer(404, "text/html", noBucket), "f.bin", fault.Unreadable},
		{testserver.Answer(404, "text/html", "<html>Not Found</html>"), "f.bin", fault.Unreadable},
		{refusal(404, "", "Not Found"), "f.bin", fault.Missing},
		{refusal(404, "", "Not Found"), "", fault.Unreadable},
	} {
		properties, proxy := stub(t, map[string]string{propNoAuth: "true"})
		proxy.Inject(testserver.On("", c.on), testserver.Always, c.answer)
		f := open(t, New(properties), "gs://lake")
		_, err := f.Read("f.bin")
		assert.Equal(t, c.want, fault.Of(err), err)
		assert.Equal(t, c.want, fault.Of(f.StatError("f.bin")), err)
		assert.Equal(t, c.want == fault.Missing, f.Remove(t.Context(), "f.bin") == nil, err)
	}
}
