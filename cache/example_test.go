package cache_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"icefs/cache"
)

// A document is a Source of one block. A real one would decrypt in ReadAt.
type document struct{ *strings.Reader }

func (d document) Block(int64) (start, end int64, err error) { return 0, d.Size(), nil }
func (d document) Remote() bool                              { return false }

func Example() {
	blocks := cache.New(64 << 20)
	reader := blocks.NewReader("greeting, version 1", document{strings.NewReader("hello world")})
	defer reader.Close()

	word := make([]byte, 5)
	for _, offset := range []int64{0, 6} {
		if _, err := reader.ReadAt(context.Background(), word, offset); err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(word))
	}
	fmt.Println("loads:", blocks.Stats().Loads)
	// Output:
	// hello
	// world
	// loads: 1
}
