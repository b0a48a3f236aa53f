//go:build !linux

package service

// useDefaultUmask is not needed where there is no systemd.
func useDefaultUmask() {}
