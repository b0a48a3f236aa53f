package testenv

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

// lineRoom is what an ACP line has room for, beside a request's other members.
const lineRoom = 10<<20 - 8<<10

// Load is an input in a shape that is costly to handle.
type Load struct {
	Name string
	// Run gives the input to a new process. It needs Linux.
	Run func(*Env) Cost
}

// Cost is what a [Load] did to a process.
type Cost struct {
	Input, Growth float64 // the input's size, and the peak memory above idle, in MiB
	Reply         string
}

// Ratio is the memory that was needed for each byte of the input.
func (c Cost) Ratio() float64 { return c.Growth / c.Input }

func (env *Env) measure(pid, size int, send func() string) Cost {
	idle, err := Memory(pid, "VmRSS")
	check.NoError(env.T, err)
	reply := send()
	// An input that was lost on its way, or is malformed, would cost nothing and prove nothing.
	check.Matches(env.T, reply, `"result":|^end_turn|the limit (of|is) \d`)
	peak, err := Memory(pid, "VmHWM")
	check.NoError(env.T, err)
	return Cost{float64(size) / (1 << 20), peak - idle, reply}
}

// JSONList returns a JSON list of n times the same entry.
func JSONList(entry string, n int) string { return "[" + strings.Repeat(entry+",", n-1) + entry + "]" }

// fill repeats unit to about size bytes.
func fill(unit string, size int) string { return strings.Repeat(unit, size/len(unit)) }

func (c *RawACP) cost(method, params string) Cost {
	return c.env.measure(c.pid, len(params), func() string { return c.Call(method, params) })
}

// warm runs one small turn, so that what any turn needs is not counted against the input.
func (c *RawACP) warm() *RawACP {
	check.Contains(c.env.T, c.Prompt(TextBlocks("hello", 1)), `"result"`)
	return c
}

// UseProviderAt points later commands at a provider that answers with handler.
func (env *Env) UseProviderAt(handler http.HandlerFunc) {
	env.UseProvider(nil)
	server := httptest.NewServer(handler)
	env.T.Cleanup(server.Close)
	env.Vars["BUZZ_AGENT_BASE_URL"] = server.URL
}

// Loads lists the inputs for the figure "Peak memory for the largest allowed input". Each has about the largest
// size that its entry allows.
func Loads() []Load {
	// Small objects cost the most for their size. These are just within the limit on values.
	dense := JSONList(JSONList(`{"a":{}}`, 4000), 6)
	var loads []Load
	for _, shape := range [][2]string{
		{"plain text", TextBlocks(fill("a few words ", 9_900_000), 1)},
		{"angle brackets", TextBlocks(fill("<", lineRoom), 1)},
		{"line separators", TextBlocks(fill("\u2028a", lineRoom), 1)},
		{"4,096 blocks", TextBlocks(fill(`é\n`, lineRoom/4096-30), 4096)},
		{"a file of backticks", `[{"type":"resource","resource":{"uri":"a","text":"` + fill("`", lineRoom) + `"}}]`},
		{"an image", `[{"type":"image","mimeType":"image/png","data":"` + fill("AAAA", 9_900_000) + `"}]`},
		{"a dense `_meta`", `[{"type":"text","text":"a","_meta":{"a":` + dense + `,"b":"` + fill("b", lineRoom-len(dense)) + `"}}]`},
	} {
		send := func(env *Env) Cost {
			return env.StartRawACP(Editor).warm().cost("session/prompt", PromptParams(shape[1]))
		}
		loads = append(loads, Load{"A prompt for Hermes: " + shape[0], send}, Load{"A prompt for a provider: " + shape[0], func(env *Env) Cost {
			env.UseProvider(nil)
			return send(env)
		}})
	}
	return append(loads,
		Load{"A prompt in version 2, which is echoed", func(env *Env) Cost {
			c, params := env.StartRawACP(editorV2), PromptParams(TextBlocks(fill("&", lineRoom), 1))
			return env.measure(c.pid, len(params), func() string {
				c.Call("session/prompt", params)
				return c.Await("params.update.stopReason")
			})
		}},
		Load{"A prompt on `/acp`", func(env *Env) Cost {
			return env.DialRawACP().warm().cost("session/prompt", PromptParams(TextBlocks(fill("a", 9_900_000), 1)))
		}},
		Load{"`session/new`: 128 servers with long lists", func(env *Env) Cost {
			server := `{"name":"a","command":"a","env":` + JSONList(`{"name":"A","value":"`+fill("a", 600)+`"}`, 125) + `}`
			return env.StartRawACP(Editor).cost("session/new", `{"mcpServers":`+JSONList(server, 128)+`}`)
		}},
		Load{"`session/new`: 3 million empty servers", func(env *Env) Cost {
			return env.StartRawACP(Editor).cost("session/new", `{"mcpServers":`+JSONList("{}", 3_000_000)+`}`)
		}},
		Load{"A harness's system prompt of empty lines", func(env *Env) Cost {
			return env.StartRawACP(harness).cost("session/new", `{"systemPrompt":"[Channel Canvas]\na`+fill(`\n`, lineRoom)+`a"}`)
		}},
		Load{"A harness prompt that imitates tags", func(env *Env) Cost {
			return harnessCost(env, fill("\nTags: "+JSONList("[]", 1000)+"\nParsed: ", lineRoom*99/100))
		}},
		Load{"A harness's batch of short lines", func(env *Env) Cost { return harnessCost(env, slices.Repeat([]string{fill("a\n", 64_000)}, 100)...) }},
		Load{"A harness's batch of empty lines", func(env *Env) Cost { return harnessCost(env, slices.Repeat([]string{fill("\n", 64_000) + "a"}, 80)...) }},
		Load{"A harness's batch of angle brackets", func(env *Env) Cost { return harnessCost(env, slices.Repeat([]string{fill("<", 64_000)}, 150)...) }},
		Load{"A provider's answer that is one long list", func(env *Env) Cost {
			const delivery = `<arc402_delivery>{\"files\":[{\"name\":\"a\",\"content\":\"b\"}]}</arc402_delivery>`
			return replyCost(env, llmtest.DeltaFrame(`{"content":"`+fill("- `a`\\n", 15<<20)+delivery+`"}`))
		}},
		Load{"Four `/mcp` batches of 19,000 calls", func(env *Env) Cost {
			return mcpCost(env, JSONList(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, 19_000))
		}},
		Load{"Four `/mcp` calls of 1 MiB", func(env *Env) Cost {
			return mcpCost(env, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"post_message","arguments":{"text":"`+fill("<", 1<<20-200)+`"}}}`)
		}},
		Load{"A provider's chunk of empty choices", func(env *Env) Cost {
			return replyCost(env, `data: {"choices":`+JSONList("{}", 5_000_000)+`}`)
		}},
		Load{"A provider's answer of 15 MiB", func(env *Env) Cost {
			return replyCost(env, fill(llmtest.DeltaFrame(`{"content":"`+fill("a few words ", 4000)+`"}`)+"\n\n", 15<<20))
		}},
		Load{"An MCP server's list of tools", func(env *Env) Cost {
			return toolListCost(env, `{"tools":[{"name":"a","description":"`+fill("a", 15<<20)+`","inputSchema":{"a":`+JSONList(dense, 4)+`}}]}`)
		}},
		Load{"Hermes's transcript of 50,000 rows", func(env *Env) Cost {
			row := `{"role":"assistant","content":"` + fill("a", 1100) + `","tool_calls":` + JSONList("{}", 15) + `}`
			return transcriptCost(env, JSONList(row, 50_000))
		}},
		Load{"The relay's answer of events with empty tags", func(env *Env) Cost {
			return queryCost(env, JSONList(`{"tags":`+JSONList("[]", 30_000)+`}`, 700))
		}},
		Load{"A provider's answer of angle brackets", func(env *Env) Cost {
			return replyCost(env, llmtest.DeltaFrame(`{"content":"`+fill("<", 15<<20)+`"}`))
		}},
	)
}

// ListingServer returns the entry in mcpServers of a server that answers tools/list with result. It needs sh.
func (env *Env) ListingServer(result string) string {
	const hello = `{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"a"}}}`
	env.WriteFile("hello.json", hello+"\n")
	env.WriteFile("tools.json", `{"jsonrpc":"2.0","id":2,"result":`+result+"}\n")
	return `{"name":"lister","command":"/bin/sh","args":["-c","read a; cat hello.json; read a; read a; cat tools.json; read a"]}`
}

// proxy returns the address of a server that stands in for target, and answers one kind of request itself.
func proxy(env *Env, target, pathEnd, body string) string {
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, pathEnd) {
			asked.Store(true)
			llmtest.Respond(http.StatusOK, body, "Content-Type", "application/json")(w, r)
			return
		}
		ProxyTo(target).ServeHTTP(w, r)
	}))
	env.T.Cleanup(func() {
		server.Close()
		check.Equal(env.T, "a request for "+pathEnd+" came", asked.Load(), true)
	})
	return server.URL
}

func harnessCost(env *Env, contents ...string) Cost {
	root := env.Channel.Say(env.Owner, "", "the root")
	var events []nostr.Event
	for i, content := range contents {
		events = append(events, env.Owner.Sign(Message(env.Channel.ID, root.ID, fmt.Sprint(i, content), env.Agent.Public())))
	}
	var blocks []map[string]string
	for _, text := range (harnesstest.Batch{Tagged: true, ChannelName: "ops", Events: events}).Blocks() {
		blocks = append(blocks, map[string]string{"type": "text", "text": text})
	}
	list, err := textutil.JSON(blocks)
	check.NoError(env.T, err)
	return env.StartRawACP(harness).cost("session/prompt", PromptParams(string(list)))
}

func mcpCost(env *Env, body string) Cost {
	server := env.Serve()
	post := func(body string) string {
		_, answer := server.Request("POST /mcp", MCPToken, strings.NewReader(body))
		return answer
	}
	post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	var replies [4]string
	return env.measure(server.Cmd.Process.Pid, len(replies)*len(body), func() string {
		var posting sync.WaitGroup
		for i := range replies {
			posting.Go(func() { replies[i] = post(body) })
		}
		posting.Wait()
		return replies[0]
	})
}

func replyCost(env *Env, frames string) Cost {
	env.UseProviderAt(llmtest.Frames(frames, "data: [DONE]"))
	c := env.StartRawACP(Editor)
	return env.measure(c.pid, len(frames), func() string { return c.Prompt(TextBlocks("go", 1)) })
}

func toolListCost(env *Env, result string) Cost {
	env.UseProvider(nil)
	c := env.StartRawACP(Editor).warm()
	c.Call("session/resume", `{"sessionId":"s","mcpServers":[`+env.ListingServer(result)+`]}`)
	return env.measure(c.pid, len(result), func() string {
		c.Send(1, "session/prompt", PromptParams(TextBlocks("go", 1)))
		return c.Await("params.update.content")
	})
}

func transcriptCost(env *Env, rows string) Cost {
	transcript := `{"data":` + rows + `}`
	env.Vars["BUZZ_HERMES_URL"] = proxy(env, env.Hermes.URL(), "/messages", transcript)
	c := env.StartRawACP(Editor)
	return env.measure(c.pid, len(transcript), func() string { return c.Prompt(TextBlocks("go", 1)) })
}

func queryCost(env *Env, events string) Cost {
	env.Vars["BUZZ_RELAY_URL"] = "ws" + strings.TrimPrefix(proxy(env, "http"+strings.TrimPrefix(env.Relay.URL(), "ws"), "/query", events), "http")
	p := env.Spawn()
	return env.measure(p.Cmd.Process.Pid, len(events), func() string {
		reason, err := p.Offer(env.Channel.Ask("", "hello")).StopReason(env.Context())
		return fmt.Sprint(reason, err)
	})
}
