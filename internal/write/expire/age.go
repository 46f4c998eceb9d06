package expire

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	agePart = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-zA-Z]+)[\s,]*`)
	units   = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day, "y": 365 * day, "year": 365 * day,
	}
)

// ParseAge reads 7d, 1w, "36 hours" and 1d12h. It refuses what could be off by much: a bare number, and 6M, which may be months.
func ParseAge(text string) (time.Duration, error) {
	rest, total := strings.TrimSuffix(strings.TrimSpace(text), " ago"), 0.0
	if rest == "0" {
		return 0, nil
	}
	for {
		part := agePart.FindStringSubmatch(rest)
		if part == nil {
			return 0, errors.New("it must be a number with a unit, such as 7d, 36h or \"2 weeks\"")
		}
		name := strings.ToLower(part[2])
		if len(name) > len("ms") {
			name = strings.TrimSuffix(name, "s")
		}
		if units[name] == 0 || part[2] == "M" {
			return 0, errors.New("its unit must be s, min, h, d, w or y; give months in days, such as 90d")
		}
		count, _ := strconv.ParseFloat(part[1], 64) // too many digits give infinity
		total += count * float64(units[name])
		rest = rest[len(part[0]):]
		if total >= math.MaxInt64 {
			return 0, errors.New("it must be under 292 years")
		}
		if rest == "" {
			return time.Duration(total), nil
		}
	}
}
