package registry_test

import (
	"fmt"

	"buzz-hermes-acp/runtime/registry"
)

func ExampleMap() {
	var running registry.Map[int, string]
	remove := running.Add(1, new("first"))
	running.Add(2, new("second"))
	fmt.Println(*running.Get(1))
	remove()
	fmt.Println(running.Get(1), *running.Get(2))
	// Output:
	// first
	// <nil> second
}
