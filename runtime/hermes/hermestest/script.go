// Package hermestest stands in for Hermes in tests, demos and benchmarks. One [Script] drives a
// fake Hermes ([Start]), a model ([StartModel]) or a real Hermes ([StartReal]), so that the same
// case can run on each. It is never linked into the shipped binary.
package hermestest

import "buzz-hermes-acp/runtime/llmapi/llmtest"

// A script is written with the types of [llmtest]. They are named here too, so that a test needs one import.
type (
	// Script decides what the model says.
	Script = llmtest.Script
	// Prompt is what the model sees in one round.
	Prompt = llmtest.Prompt
	// Message is one entry of a conversation.
	Message = llmtest.Message
	// Reply is the model's side of one round.
	Reply = llmtest.Reply
	// Call is the model's use of a tool.
	Call = llmtest.Call
	// Model is an OpenAI-compatible API that answers from a script.
	Model = llmtest.Model
)

// The models' names, and the usage that each round reports.
const (
	DefaultModel = llmtest.DefaultModel
	FastModel    = llmtest.FastModel
	InputTokens  = llmtest.InputTokens
	OutputTokens = llmtest.OutputTokens
)

// Say answers with text.
func Say(deltas ...string) Reply { return llmtest.Say(deltas...) }

// Shell runs one command with the terminal tool.
func Shell(command string) Reply { return llmtest.Shell(command) }

// StartModel serves script until the model is closed.
func StartModel(script Script) *Model { return llmtest.StartModel(script) }
