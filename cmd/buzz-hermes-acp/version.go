package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// version is set by the Makefile, from git describe.
var version = "dev"

func newVersion() *cobra.Command {
	return command("version", "Print the version", 0, func([]string) error { return printVersion() })
}

func printVersion() error {
	_, err := fmt.Println(program, version)
	return err
}
