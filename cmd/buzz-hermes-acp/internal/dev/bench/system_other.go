//go:build !linux

package main

import (
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
)

const onlyLinux = "the benchmark reads figures that only Linux has"

func reload(string)                               { panic(onlyLinux) }
func processorTime(int) time.Duration             { panic(onlyLinux) }
func inChat(*testenv.Env, request) (cost, string) { panic(onlyLinux) }
