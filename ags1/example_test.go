package ags1_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"

	"icefs/ags1"
)

func Example() {
	key, aadPrefix := make([]byte, 16), make([]byte, 16)
	_, _ = rand.Read(key)
	_, _ = rand.Read(aadPrefix)

	var stored bytes.Buffer
	w, err := ags1.NewWriter(&stored, key, aadPrefix)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := w.Write([]byte("the tip of the iceberg")); err != nil {
		log.Fatal(err)
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}
	length, err := w.Length() // keep this with the key
	if err != nil {
		log.Fatal(err)
	}

	r, err := ags1.NewReader(bytes.NewReader(stored.Bytes()), length, key, aadPrefix)
	if err != nil {
		log.Fatal(err)
	}
	word := make([]byte, 7)
	if _, err := r.ReadAt(word, 15); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, from %d bytes stored as %d\n", word, r.Size(), length)
	// Output: iceberg, from 22 bytes stored as 58
}
