//go:build !linux

package main

func reload(string) { panic("the benchmark reads memory figures that only Linux has") }
