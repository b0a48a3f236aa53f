// Package upgrade tests that the binary takes over the state that the first release wrote. Its
// tests need the e2e tag, and that release's binary in BUZZ_HERMES_V1_BIN.
package upgrade
