package filter

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/base/fault"
	"icefs/internal/format/column"
	"icefs/internal/format/variant"
	"icefs/internal/scan/filter/syntax"
	"icefs/internal/table/model"
	"icefs/internal/table/tablemeta"
)

var people = model.New(&tablemeta.Metadata{Schemas: []json.RawMessage{[]byte(`{"schema-id":0,"fields":[
	{"id":1,"name":"id","type":"long"},{"id":2,"name":"note","type":"string"},{"id":3,"name":"region","type":"string"},
	{"id":4,"name":"day","type":"date"},{"id":5,"name":"price","type":"decimal(9, 2)"},{"id":6,"name":"score","type":"double"},
	{"id":7,"name":"active","type":"boolean"},{"id":8,"name":"tags","type":{"type":"list","element-id":20,"element":"string"}},
	{"id":9,"name":"prefs","type":{"type":"map","key-id":21,"key":"string","value-id":22,"value":"int"}},
	{"id":10,"name":"home","type":{"type":"struct","fields":[{"id":23,"name":"zip","type":"string"},{"id":24,"name":"city","type":"string"}]}},
	{"id":11,"name":"2026","type":"int"},{"id":12,"name":"a=b c","type":"int"},{"id":13,"name":"Twin","type":"int"},{"id":14,"name":"TWIN","type":"int"},
	{"id":15,"name":"extra","type":"variant"}]}`)}})

// peopleRows are by field id. Each one's id is its place.
var peopleRows = []string{
	`{"1":0,"2":"rock and roll","3":"eu","4":"2026-03-01","5":"1.50","6":"NaN","7":true,"8":["a","b"],"9":{"keys":["my-key"],"values":[4]},"10":{"23":"007"},"11":5}`,
	`{"1":1,"2":"O'Brien","3":"são paulo","4":"2026-03-02","5":"-2.00","6":"-0.0","7":false,"8":[],"9":{"keys":["k"],"values":[77]},"10":{"23":"7","24":"ΟΔΟΣ"},"12":6}`,
	`{"1":2,"2":"region","3":"region","5":"77","6":"2","8":["b"],"13":1}`,
	`{"1":3,"2":"50%_x=1"}`,
}

func matchesOf(t testing.TB, r Request) (ids []int, err error) {
	f, err := ForHistory(r, people)
	if err != nil {
		require.ErrorAs(t, err, new(fault.UsageError))
		return nil, err
	}
	ids = []int{0, 1, 2, 3}
	for _, pass := range f.Passes(people.Schema(0).Row) {
		root := column.NewVector(pass.Columns)
		for _, row := range peopleRows {
			v, err := column.ParseDefault(pass.Columns, row, func(*column.Type) string { return "" })
			require.NoError(t, err)
			v.AppendTo(root, pass.Columns)
		}
		truth, err := pass.Judge(root, len(peopleRows))
		require.NoError(t, err)
		ids = slices.DeleteFunc(ids, func(id int) bool { return !truth[id] })
	}
	return ids, nil
}

func where(conditions ...string) Request { return Request{Where: conditions} }

var meanings = map[string][]int{
	"note=rock and roll": {0}, "day=2026-03-01": {0}, "home.zip=007": {0}, "home.zip=7 and id>0": {1}, "\ufeff REGION == são paulo\u00a0\r": {1},
	"2026=5": {0}, "a=b c=6": {1}, "a=b c is not null": {1}, `"a=b c" in (6)`: {1}, "Twin=1": {2}, "prefs.my-key=4": {0}, `prefs."my-key" > 3 or id = 3`: {0, 3},
	"note~x=1": {3}, "note='O''Brien'": {1}, `note = "region"`: {2}, "note = region and id > 0": {2}, "id=score": {2}, "price > id": {0, 2},
	"id < 1.5": {0, 1}, "1.5 < id": {2, 3}, "id = 1.5": {}, "id != 1.5": {0, 1, 2, 3}, "id = 1e0": {1}, "id > -1e30": {0, 1, 2, 3}, "not id < 1e30": {},
	"price >= 1.495": {0, 2}, "price in (1.5, 1.501, -2)": {0, 1}, "price <> 1.505": {0, 1, 2}, "price < 1e999": {0, 1, 2},
	"score > 1e400": {0}, "score in (0, NaN)": {0, 1}, "not score < 5": {0}, "score=nan": {0},
	"day < timestamp '2026-03-01 00:00:01'": {0}, "day = '2026-03-02'::timestamp": {1}, "day between date '2026-03-02' and '2027-01-01'": {1},
	"active": {0}, "not active": {1}, "active is not true": {1, 2, 3}, "active = FALSE": {1}, "1=1 and true and id=2": {2},
	"id in (1, null)": {1}, "id not in (1, null)": {}, "region not in ('eu', 'x')": {1, 2}, "id not between null and 1": {2, 3}, "not (region = 'eu' and id = 3)": {0, 1, 2},
	"note like '50!%!_%' escape '!'": {3}, "region like 's_o%'": {1}, "region not ilike 'SÃO%'": {0, 2}, "note like 'r%o%l'": {0}, "region like 'eu%u'": {}, "day like '%-02'": {1},
	"tags=a": {0}, "tags!=a": {0, 2}, "not tags = 'a'": {1, 2}, "tags is null": {3}, "not prefs.k = 1": {1}, "not home ~ 'ΟΔ'": {0}, "home.city is null": {0, 2, 3},
}

func TestMeanings(t *testing.T) {
	for condition, want := range meanings {
		got, err := matchesOf(t, where(condition))
		assert.NoError(t, err, condition)
		assert.Equal(t, want, got, condition)
	}
}

func TestWhatCouldMeanTwoThingsGivesBothSpellings(t *testing.T) {
	for condition, spellings := range map[string][]string{
		"note=null":               {"note is null", "note = 'null'"},
		"region!=eu, us":          {"region not in ('eu', 'us')", "region != 'eu, us'"},
		"note=rock*":              {"note like 'rock%'", "note = 'rock*'"},
		"note~%x%":                {"note like '%x%'", "note ~ '%x%'"},
		"region=‘eu’":             {"region = 'eu'", "region = '‘eu’'"},
		`region="eu"`:             {"region = 'eu'", `region = '"eu"'`},
		"note=O'Brien":            {"note = 'O''Brien'"},
		"region=eu or id=3":       {"region = 'eu' or id = 3", "region = 'eu or id=3'"},
		"region=eu or us":         {"region = 'eu' or region = 'us'", "region = 'eu or us'"},
		"region=eu and active":    {"region = 'eu' and active", "region = 'eu and active'"},
		"day=2026-03-01 AND id>3": {"day = '2026-03-01' and id > 3"},
		"note=region":             {`note = "region"`, "note = 'region'"},
		"note=~rock":              {"note = '~rock'"},
	} {
		_, err := matchesOf(t, where(condition))
		for _, spelling := range spellings {
			assert.ErrorContains(t, err, syntax.ToPaste(spelling), condition)
			_, pastedErr := matchesOf(t, where(spelling))
			assert.NoError(t, pastedErr)
		}
	}
}

func TestRefusals(t *testing.T) {
	for condition, want := range map[string]string{
		"twin=1": "exactly", "regoin=são paulo": `nearest is "region"`, "id=1 or regoin='x'": "character 9", "id=x": `"x" is not a whole number`,
		"id in (1, 'x')": "character 11", "id>1 and note=null": "is null", "region='eu' and id >": "character 21", "'region'='eu'": "double quotes",
		"extra.n is null or region=eu": "single quotes", "extra.n!~x": "character 8", "note = date '2026-03-01'": "holds no date", "day = date '2026-02-30'": "not a date",
		"note like 'a!' escape '!'": "escape", "id = note and id > 0": "like types", "home = 'x'": "its parts", "": "expected a column", "note": "COLUMN=VALUE",
	} {
		_, err := matchesOf(t, where(condition))
		assert.ErrorContains(t, err, want, condition)
	}
}

func TestALackingColumn(t *testing.T) {
	for _, condition := range []string{"gone=1", "gone=a b", "id=1 and gone=1", "gone=1 or lost=2"} {
		_, err := matchesOf(t, Request{Where: []string{condition}, AllowLacking: true})
		assert.ErrorIs(t, err, ErrNoColumn, condition)
	}
	got, err := matchesOf(t, Request{Where: []string{"id=1 or gone=1"}, AllowLacking: true})
	require.NoError(t, err)
	assert.Equal(t, []int{1}, got)
}

func TestValues(t *testing.T) {
	for _, c := range []struct {
		Request
		want []int
	}{
		{Request{Values: []string{"77"}}, []int{1, 2}},
		{Request{Values: []string{"my-k", "2026-03-02"}}, []int{0, 1}},
		{Request{Values: []string{"οδος"}}, []int{}},
		{Request{Values: []string{"οδος", "ROCK"}, IgnoreCase: true}, []int{0, 1}},
		{Request{Values: []string{"true", "nan"}}, []int{}},
		{Request{Values: []string{"eu", "são"}, Column: "Region"}, []int{0}},
		{Request{Values: []string{"EU", "SÃO PAULO"}, Column: `"region"`, IgnoreCase: true, Where: []string{"id>0"}}, []int{1}},
		{Request{Values: []string{"b", "c"}, Column: "tags"}, []int{0, 2}},
	} {
		got, err := matchesOf(t, c.Request)
		require.NoError(t, err)
		assert.Equal(t, c.want, got, c.Values)
	}
	_, err := matchesOf(t, Request{Values: []string{"id", "1"}, Column: "id"})
	assert.ErrorContains(t, err, `"id" is not a whole number`)
}

func TestVariants(t *testing.T) {
	// {"n": [10.50 as a decimal, 7, null], "a.b": "São"}
	numbers := variant.AppendContainer(nil, variant.Array, nil, []int{0, 6, 8}, []byte{variant.Decimal4, 2, 0x1a, 0x04, 0, 0, variant.Int8, 7, variant.Null})
	members := append(append(numbers, 4<<2|byte(variant.ShortString)), "São"...)
	joined := variant.AppendContainer([]byte("\x01\x02\x00\x01\x04na.b"), variant.Object, []int{0, 1}, []int{0, len(numbers)}, members)
	holds := func(r Request) bool {
		f, err := ForHistory(r, people)
		require.NoError(t, err)
		pass := f.Passes(model.Narrow(people.Schema(0).Row, []int{15}))[0]
		truth, err := pass.Judge(&column.Vector{Children: []*column.Vector{{Bytes: [][]byte{joined}}}}, 1)
		require.NoError(t, err)
		return truth[0]
	}
	for condition, want := range map[string]bool{
		"extra.n=10.5": true, "extra.n>9": true, "extra.n>11": false, "extra.n in (1, 7.0)": true, "not extra.n = 8": true, "not extra.gone = 8": false,
		`extra."a.b" ilike 'SÃ_'`: true, "extra.a.b=São": false, "extra=São": true, "extra~a.b": true, "extra.n.x is null": true, "extra.n is null": false,
	} {
		assert.Equal(t, want, holds(where(condition)), condition)
	}
	for value, want := range map[string]bool{"10.500": true, "07": true, "10": false, "ão": true, "a.b": true} {
		assert.Equal(t, want, holds(Request{Values: []string{value}}), value)
	}
}

func TestManyNeedlesAreFoundAsEachAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(length int) string {
		var letters strings.Builder
		for range length {
			letters.WriteByte("abc"[random.IntN(3)])
		}
		return letters.String()
	}
	for range 2000 {
		text, needles := word(random.IntN(60)), []string{word(4 + random.IntN(40))}
		for range random.IntN(5) {
			start := random.IntN(len(text) + 1)
			needles = append(needles, text[start:start+random.IntN(len(text)-start+1)]+word(1))
		}
		want, got := map[string]bool{}, map[string]bool{}
		for _, needle := range needles {
			if strings.Contains(text, needle) {
				want[needle] = true
			}
		}
		newSubstringSet(needles).each([]byte(text), func(start, end int) bool { got[text[start:end]] = true; return true })
		require.Equal(t, want, got)
	}
}

func TestInPlace(t *testing.T) {
	cut := []byte("customer-0003@ex")
	bounds := map[string][]Stored{
		"id": {{Value: column.IntValue(1)}, {Value: column.IntValue(20)}},
		"note": {{Value: column.BytesValue(cut), Start: cut}, {Value: column.BytesValue([]byte("zoe"))},
			{Value: column.BytesValue([]byte("customer-0005@ey")), Start: []byte("customer-0005@ex")}},
	}
	for condition, want := range map[string]string{
		"id=1": "1;", "id=1 and note='zoe'": `1;"zoe";`, "id in (1, 20) or region='eu'": "1;20;", "id=1 and region='eu'": "",
		"id>5 and id<10 and note='zoe'": "", "not id=1": "20;", "id is null": "", "note=zoey": "", "note=customer-0005@ex": "",
		"note=customer-0005@exa":         `cut "customer-0005@ey";`,
		"note=customer-0003@example.com": `cut "customer-0003@ex";`, "note ilike 'CUSTOMER-0003@EXA%'": `cut "customer-0003@ex";`, "note~0003": `"customer-0003@ex";`,
	} {
		f, err := ForHistory(where(condition), people)
		require.NoError(t, err)
		var got strings.Builder
		for _, found := range f.InPlace(func(leaf Leaf) []Stored { return bounds[leaf.Type.Name] }) {
			shown, err := found.Value.AppendJSON(nil, found.Type)
			require.NoError(t, err)
			fmt.Fprintf(&got, "%s%s;", map[bool]string{true: "cut "}[found.Cut], shown)
		}
		assert.Equal(t, want, got.String(), condition)
	}
}

func TestTextSearch(t *testing.T) {
	const text = `7,"say ""hi""",S\u00e3o,ÉCOLE,0042,189;"1.234,50";-3.10;2 March 2026 1:30 pm;04/05/2025;1767225600`
	for condition, want := range map[string]string{
		`note='say "hi"'`: "found", "note=são": "found", "note like '%école_'": "found", "note='x' or id=7": "found",
		"id=42": "found", "id=89": "absent", "note='x' and id=7": "absent", "note in ('x', 'z')": "absent", "note='x' or id>3": "found", "note!=x": "found", "day=2026-03-01": "absent",
		"id between 180 and 190": "found", "id between 190 and 200": "absent", "id<-5": "absent", "price=1234.5": "found", "price=-3.1": "found", "price<-4": "absent", "score=1234.51": "absent",
		"day=2026-03-02": "found", "day=2025-04-05": "found", "day=2025-05-04": "found", "day=2026-01-01": "found", "day>2026-03-02": "absent",
		"note is null": "unsure", "id is null": "unsure", "id>score": "unsure", "active": "unsure", "id is null and note='x'": "absent",
	} {
		f, err := ForHistory(Request{Where: []string{condition}, IgnoreCase: true}, people)
		require.NoError(t, err)
		search := f.NewFileSearch()
		for i := range len(text) {
			_, _ = search.Write([]byte(text[i : i+1]))
		}
		assert.Equal(t, want == "found", len(search.Found()) > 0, condition)
		assert.Equal(t, want == "absent", search.RulesOut(), condition)
	}
}

// A condition is refused as wrong usage, or no row matches both it and its negation.
func FuzzCondition(f *testing.F) {
	for condition := range meanings {
		f.Add(condition)
	}
	f.Fuzz(func(t *testing.T, condition string) {
		matches, err := matchesOf(t, where(condition))
		others, negatedErr := matchesOf(t, where("not ("+condition+")"))
		if _, syntaxErr := syntax.Parse(condition); err != nil || negatedErr != nil || syntaxErr != nil {
			return
		}
		for _, id := range matches {
			require.NotContains(t, others, id)
		}
	})
}
