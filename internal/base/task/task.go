// Package task runs work in goroutines without letting it take the process down.
package task

import (
	"context"
	"fmt"
	"iter"
)

// Guard turns a panic into an error. Libraries parse untrusted files in our
// goroutines, and one bad file must not end the mount.
func Guard(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error (please report it): %v", cause)
		}
	}()
	return do()
}

type outcome[T any] struct {
	value T
	err   error
}

func start[T any](do func() (T, error)) <-chan outcome[T] {
	done := make(chan outcome[T], 1)
	go func() {
		var result outcome[T]
		result.err = Guard(func() (err error) {
			result.value, err = do()
			return err
		})
		done <- result
	}()
	return done
}

// Await returns do's result, or stops waiting for it when ctx ends.
func Await[T any](ctx context.Context, do func() (T, error)) (T, error) {
	select {
	case result := <-start(do):
		return result.value, result.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// Ordered runs work on up to workers items at once, and hands the results to
// use in the items' order, so that the outcome does not depend on timing. It
// stops at use's first error, once the work under way has ended.
func Ordered[In, Out any](items iter.Seq[In], workers int, work func(In) (Out, error), use func(In, Out, error) error) error {
	type job struct {
		item In
		done <-chan outcome[Out]
	}
	var running []job
	var failure error
	finishOldest := func() {
		oldest := running[0]
		running = running[1:]
		if result := <-oldest.done; failure == nil {
			failure = use(oldest.item, result.value, result.err)
		}
	}
	for item := range items {
		running = append(running, job{item, start(func() (Out, error) { return work(item) })})
		if len(running) >= workers {
			finishOldest()
		}
		if failure != nil {
			break
		}
	}
	for len(running) > 0 {
		finishOldest()
	}
	return failure
}

// NoWait is a context that has ended, for a call that must answer at once or not at all.
var NoWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
