package testenv

import (
	"slices"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// DenseLoads lists inputs of a few MiB at most, which have the most values or lines for their bytes.
func DenseLoads() []Load {
	objects := func(entry string, lists int) string { return JSONList(JSONList(entry, 4000), lists) }
	prompt := func(blocks string) func(*Env) Cost {
		return func(env *Env) Cost {
			return env.StartRawACP(Editor).warm().cost("session/prompt", PromptParams(blocks))
		}
	}
	answer := func(unit string) func(*Env) Cost {
		const delivery = `<arc402_delivery>{\"files\":[{\"name\":\"a\",\"content\":\"b\"}]}</arc402_delivery>`
		return func(env *Env) Cost {
			return replyCost(env, llmtest.DeltaFrame(`{"content":"`+fill(unit, 1<<20)+delivery+`"}`))
		}
	}
	batch := func(unit string) func(*Env) Cost {
		return func(env *Env) Cost {
			return harnessCost(env, slices.Repeat([]string{fill(unit, 64_000) + "a"}, 8)...)
		}
	}
	transcript := func(rows string) func(*Env) Cost {
		return func(env *Env) Cost { return transcriptCost(env, rows) }
	}
	return []Load{
		{"A prompt of short blocks", prompt(TextBlocks("a", 4096))},
		{"A prompt with small objects in `_meta`", prompt(`[{"type":"text","text":"a","_meta":{"a":` + objects(`{"a":{}}`, 6) + `}}]`)},
		{"A prompt of short lines", prompt(TextBlocks(fill(`a\n`, 1<<20), 1))},
		{"`session/new`: empty variables", func(env *Env) Cost {
			server := `{"name":"a","command":"a","env":` + JSONList("{}", 4000) + `}`
			return env.StartRawACP(Editor).cost("session/new", `{"mcpServers":`+JSONList(server, 12)+`}`)
		}},
		{"A harness's batch of short lines", batch("a\n")},
		{"A harness's batch of empty lines", batch("\n")},
		{"A harness's batch of list items", batch("- `a`\n")},
		{"A harness's batch of nested quotes", batch(">")},
		{"A harness prompt that imitates tags", func(env *Env) Cost {
			return harnessCost(env, fill("\nTags: "+JSONList("[]", 1000)+"\nParsed: ", 1<<20))
		}},
		{"An answer that is one long list", answer("- `a`\\n")},
		{"An answer of short paragraphs", answer("`a`\\n\\n")},
		{"An answer of code spans", answer("`a` ")},
		{"An answer of links", answer("[`](a)")},
		{"An answer that names many files", answer("MEDIA:a ")},
		{"An answer of short lines", answer("`\\n")},
		{"A provider's chunk of empty choices", func(env *Env) Cost {
			return replyCost(env, `data: {"choices":`+JSONList("{}", 50_000)+`}`)
		}},
		{"A provider's chunk of empty calls", func(env *Env) Cost {
			return replyCost(env, `data: {"choices":`+JSONList(`{"delta":{"tool_calls":`+JSONList("{}", 49_000)+`}}`, 4)+`}`)
		}},
		{"An MCP server's tool with a dense schema", func(env *Env) Cost {
			return toolListCost(env, `{"tools":[{"name":"a","inputSchema":{"a":`+objects(`{"a":{}}`, 24)+`}}]}`)
		}},
		{"An MCP server's tool with as many objects as its length allows", func(env *Env) Cost {
			schema := `{"a":` + objects(`{"a":{}}`, 24) + `},"description":"` + fill("a", 24*8000*32) + `"`
			return toolListCost(env, `{"tools":[{"name":"a","inputSchema":`+schema+`}]}`)
		}},
		{"Hermes's transcript of as many rows as its length allows", transcript(JSONList(`{"role":"user","content":"`+fill("a", 24)+`"}`, 50_000))},
		{"Hermes's transcript of empty rows", transcript(JSONList("{}", 50_000))},
		{"Hermes's transcript of empty calls", transcript(JSONList(`{"role":"assistant","tool_calls":`+JSONList("{}", 97)+`}`, 9_000))},
		{"Hermes's transcript of calls that are numbers", transcript(JSONList(`{"role":"assistant","tool_calls":`+JSONList("1", 97)+`}`, 9_000))},
		{"The relay's answer of empty events", func(env *Env) Cost { return queryCost(env, JSONList("{}", 20_000)) }},
		{"The relay's answer of events with empty tags", func(env *Env) Cost {
			return queryCost(env, JSONList(`{"tags":`+JSONList("[]", 30_000)+`}`, 30))
		}},
	}
}
