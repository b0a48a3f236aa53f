// Package check is the one set of assertions for all of the project's tests.
package check

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// Timeout bounds a wait for something that should happen. It is no measure of speed.
const Timeout = time.Minute

// T is what assertions need of a test. Property tests have it too.
type T interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// NoError ends the test if err is not nil.
func NoError(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

// Must returns the value of a step that only sets a test up, and panics if that has failed.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// ErrorIs fails the test unless err wraps want.
func ErrorIs(t T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

// Equal fails the test unless got and want are deeply equal.
func Equal[V any](t T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.2000q\nwant %.2000q", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// Contains fails the test unless text has each of the parts.
func Contains(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.200q is missing from %.3000q", part, text)
		}
	}
}

// Lacks fails the test if text has any of the parts.
func Lacks(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%.200q is in %.3000q", part, text)
		}
	}
}

// Matches fails the test unless text matches the regular expression.
func Matches(t T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%.1000q does not match %s", text, pattern)
	}
}

// Eventually waits until happened reports true, and ends the test if that takes longer than [Timeout].
func Eventually(t T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
