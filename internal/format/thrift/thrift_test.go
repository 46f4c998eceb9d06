package thrift

import (
	"bytes"
	"strings"
	"testing"
)

// everyType is a struct with a field of each type, encoded by hand from the specification.
var everyType = []byte("" +
	"\x11\x12" + // 1: true, 2: false
	"\x13\xff" + // 3: byte
	"\x14\x01" + // 4: i16 -1
	"\x15\xd8\x04" + // 5: i32 300
	"\x16\x80\x80\x80\x80\x80\x01" + // 6: i64 1<<34
	"\x17\x00\x00\x00\x00\x00\x00\xf0\x3f" + // 7: double
	"\x18\x02hi" + // 8: binary
	"\x19\x31\x01\x02\x01" + // 9: list of booleans
	"\x1a\x25\x02\x04" + // 10: set of i32
	"\x1b\x01\x81\x01k\x01" + // 11: map of binary to boolean
	"\x1b\x00" + // 12: empty map
	"\x1c\x15\x0e\x00" + // 13: struct {1: 7}
	"\x1d0123456789abcdef" + // 14: uuid
	"\x05\xd0\x0f\x02" + // 1000, in long form: i32 1
	"\x00")

func TestRoundTripKeepsEveryField(t *testing.T) {
	s, n, err := Parse(append(bytes.Clone(everyType), "spare"...))
	if err != nil || n != len(everyType) {
		t.Fatalf("Parse = %d, %v", n, err)
	}
	if got := s.Append(nil); !bytes.Equal(got, everyType) {
		t.Errorf("encoded as %x", got)
	}
	for id, want := range map[int16]int64{4: -1, 5: 300, 6: 1 << 34, 1000: 1} {
		if got, ok := s.Get(id).Int(); !ok || got != want {
			t.Errorf("field %d = %d, want %d", id, got, want)
		}
	}
	inner, _ := s.Get(13).Struct().Get(1).Int()
	if !s.Get(1).True() || s.Get(2).True() || string(s.Get(8).Bytes()) != "hi" || inner != 7 {
		t.Error("wrong boolean, binary or nested value")
	}
	if _, ok := s.Get(8).Int(); ok || s.Get(5).Bytes() != nil || s.Get(5).Struct() != nil || s.Get(99).Present() {
		t.Error("a value of another type is not treated as absent")
	}
}

func TestEdit(t *testing.T) {
	s := Struct{{1, Int(TypeI32, 1)}, {3, Int(TypeI32, 3)}, {20, Bool(true)}}
	s.Set(2, Binary([]byte("x")))
	s.Set(1, Bool(false))
	s.Delete(3, 4)
	if got, want := string(s.Append(nil)), "\x12\x18\x01x\x01\x28\x00"; got != want {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestLists(t *testing.T) {
	for _, count := range []int{0, 14, 15, 200} {
		var items []Value
		for i := range count {
			items = append(items, Int(TypeI64, int64(-i)))
		}
		s, _, err := Parse(Struct{{1, List(TypeI64, items)}}.Append(nil))
		seen := 0
		for i, item := range s.Get(1).Items() {
			if n, _ := item.Int(); n == int64(-i) {
				seen++
			}
		}
		if err != nil || seen != count {
			t.Errorf("%d of %d items came back: %v", seen, count, err)
		}
	}
}

func TestPaddingFitsEverySize(t *testing.T) {
	s := Struct{{1, Int(TypeI32, 5)}}
	for size := range 17000 { // past where the length needs two bytes, and three
		b, ok := s.AppendPadded([]byte("x"), size)
		if ok != (size == 3 || size >= 5) {
			t.Fatalf("size %d: ok = %v", size, ok)
		}
		if !ok {
			continue
		}
		got, n, err := Parse(b[1:])
		if err != nil || n != size || len(b) != 1+size || size > 3 && (b[3] != 0xf8 || len(got) != 2) {
			t.Fatalf("size %d: parsed %d of %d bytes: %v", size, n, len(b)-1, err)
		}
	}
}

func TestMalformed(t *testing.T) {
	for _, c := range []struct{ data, want string }{
		{"\x18\xff\xff\xff\xff\x0f\x00", "length exceeds"},
		{"\x19\xfc\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x00", "length exceeds"},
		{"\x1b\xff\xff\xff\x7f\x55\x00", "length exceeds"},
		{"\x15" + strings.Repeat("\xff", 11) + "\x00", "bad varint"},
		{strings.Repeat("\x1c", 100) + strings.Repeat("\x00", 101), "too deeply"},
		{strings.Repeat("\x19", 100000), "too deeply"},
		{strings.Repeat("\x11", maxFields+1) + "\x00", "too many fields"},
		{"\x11\x01\x02\x00", "repeated field"},
		{"\x01\x80\x80\x04\x00", "bad field header"},
		{"\x1e\x00", "unknown type"},
	} {
		if _, _, err := Parse([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.12x: got %v, want %q", c.data, err, c.want)
		}
	}
	for n := range everyType {
		if _, _, err := Parse(everyType[:n]); err == nil {
			t.Errorf("the first %d bytes parse", n)
		}
	}
}

func FuzzThrift(f *testing.F) {
	f.Add(everyType)
	f.Add([]byte("\x19\x2c\x15\x02\x00\x18\x01a\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, n, err := Parse(data)
		if err != nil {
			return
		}
		for _, field := range s {
			field.Value.Bytes()
			field.Value.Struct()
			var slow, fast []byte
			for _, item := range field.Value.Items() {
				slow = item.Struct().Append(slow)
			}
			for item := range field.Value.Structs() {
				fast = item.Append(fast)
			}
			if !bytes.Equal(slow, fast) {
				t.Fatalf("the items of %x are %x, and its structs %x", data[:n], slow, fast)
			}
		}
		encoded := s.Append(nil)
		again, m, err := Parse(encoded)
		if err != nil || m != len(encoded) || m > n || !bytes.Equal(again.Append(nil), encoded) {
			t.Fatalf("%x became %x: %v", data[:n], encoded, err)
		}
	})
}
