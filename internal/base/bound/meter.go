package bound

import "context"

// A Meter is called before a reader allocates. It may make the reader wait, so
// that files that are read in parallel do not all reach their limits at once.
type Meter func(bytes int)

// Take announces bytes. A nil Meter ignores them.
func (m Meter) Take(bytes int) {
	if m != nil {
		m(bytes)
	}
}

type meterKey struct{}

// WithMeter returns a context that carries a meter to whoever opens a file.
func WithMeter(ctx context.Context, m Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

// MeterOf returns the context's meter, or nil.
func MeterOf(ctx context.Context) Meter {
	m, _ := ctx.Value(meterKey{}).(Meter)
	return m
}
