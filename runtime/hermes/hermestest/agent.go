package hermestest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
	"buzz-hermes-acp/runtime/wait"
)

// agent simulates one turn: model rounds, with tools between them.
type agent struct {
	server  *Server
	run     *run
	session string
	after   context.Context // if set, the turn is queued until it ends
	prompt  Prompt
	rounds  int // those that were not cut off, since Hermes counts no tokens for the others
	// fallback is the text of the latest round, if only housekeeping has followed it.
	fallback string

	restricted bool // only the tools in the prompt can be called
}

// step does f under the lock, unless the server has crashed since the turn began.
func (a *agent) step(f func()) {
	a.server.locked(func() {
		if a.run.process.Err() == nil {
			f()
		}
	})
}

func (a *agent) execute(ctx context.Context) {
	s, r := a.server, a.run
	if a.after != nil && !(Reply{Wait: a.after.Done()}).Await(ctx) {
		a.finish("cancelled", object{})
		return
	}
	release, ok := s.threads.take(ctx)
	if !ok {
		a.finish("cancelled", object{})
		return
	}
	defer release()
	a.step(func() {
		if ctx.Err() != nil {
			return
		}
		r.begun = true
		if r.Status == "queued" {
			r.setStatus("running", "")
		}
		if r.gen >= Modern && len(a.prompt.History) == 0 {
			a.prompt.History = s.sessions.history(a.session)
		}
		if r.gen == Durable && len(s.sessions.session(a.session).rows) == 0 {
			s.sessions.record(a.session, row{Role: "session_meta"})
		}
		s.sessions.record(a.session, a.inputRow())
	})
	for ; ctx.Err() == nil; a.prompt.Round++ {
		if s.opts.MaxRounds > 0 && a.prompt.Round == s.opts.MaxRounds {
			a.finish(a.summarize())
			return
		}
		a.step(func() {
			if !s.opts.Unrecorded {
				s.prompts = append(s.prompts, a.prompt)
			}
		})
		reply := s.opts.Script.Reply(a.prompt)
		if !reply.Await(ctx) {
			break
		}
		if reply.Status != 0 {
			if r.gen == Durable {
				a.step(func() {
					s.sessions.record(a.session, row{Role: "assistant", Content: "This turn did not complete.", DisplayKind: "failed_turn"})
				})
			}
			a.finish("failed", object{"error": fmt.Sprintf("HTTP %d: %s", reply.Status, reply.ErrorMessage())})
			return
		}
		if slices.ContainsFunc(reply.Calls, func(c Call) bool { return c.Name == UnknownTool }) {
			a.finish(a.unfinished("Model generated invalid tool call: "+UnknownTool, object{"partial": true}))
			return
		}
		a.step(func() { s.sessions.session(a.session).info.countRound(a.prompt.Model) })
		text, ids, whole := a.streamReply(ctx, reply)
		if !whole {
			break
		}
		if ctx.Err() == nil && len(reply.Calls) == 0 {
			if r.gen == Durable && a.takeLateSteer() {
				continue
			}
			a.finish(a.finalStatus(reply, text))
			return
		}
		if a.refuseCalls(reply.Calls, ids) {
			continue
		}
		a.keepFallback(reply, text)
		a.useTools(ctx, reply, ids)
	}
	a.finish("cancelled", object{})
}

// inputRow is the turn's input as the transcript has it. Durable takes every request to its API for
// an internal event, and so gives it the kind of its own notifications.
func (a *agent) inputRow() row {
	imageNote, kind := "\n[screenshot]", ""
	if a.run.gen == Durable {
		imageNote, kind = "\n[Image attached at: /tmp/image.png]", "internal_notification"
	}
	return row{Role: "user", Content: a.prompt.Input + strings.Repeat(imageNote, len(a.prompt.Images)), DisplayKind: kind}
}

// streamReply streams and records the model's message, and returns its text and the ids of its calls.
// Of a message that a stop cuts short only the words are recorded, with no finish reason.
func (a *agent) streamReply(ctx context.Context, reply Reply) (text string, ids []string, whole bool) {
	s, r := a.server, a.run
	if !reply.CutOff {
		a.rounds++
	}
	gap := ""
	if a.prompt.Round > 0 {
		gap = "\n\n"
	}
	sent := reply.Stream(ctx, func(delta string) {
		a.step(func() { r.emitDelta(gap + delta) })
		gap = ""
	})
	text = strings.TrimSpace(strings.Join(reply.Text[:sent], ""))
	if sent < len(reply.Text) {
		if text != "" {
			a.addRow("assistant", redact(text))
		}
		return text, nil, false
	}
	a.step(func() {
		message := row{Role: "assistant", Content: redact(text), Finish: reply.FinishReason(), Reasoning: llmtest.OrNull(reply.Reasoning)}
		for _, c := range reply.Calls {
			ids = append(ids, s.sessions.newID("call_"))
			stored := a.asStored(c)
			message.ToolCalls = append(message.ToolCalls, llmtest.ToolCall(ids[len(ids)-1], stored.Name, stored.Arguments()))
		}
		if text != "" || len(ids) > 0 {
			s.sessions.record(a.session, message)
		}
		if text != "" && !reply.CutOff && r.gen != Durable {
			r.emit("reasoning.available", object{"text": text[:min(len(text), previewBytes)]})
		}
	})
	return text, ids, true
}

// previewBytes is how much of a text Hermes repeats in an event.
const previewBytes = 500

func (a *agent) useTools(ctx context.Context, reply Reply, ids []string) {
	size := 1
	if reply.Parallel {
		size = len(ids)
	}
	at := 0
	for ; at < len(ids) && ctx.Err() == nil; at += size {
		if at > 0 && !wait.For(ctx, a.server.opts.CallGap) {
			break
		}
		a.runBatch(ctx, reply.Calls[at:at+size], ids[at:at+size])
	}
	a.step(func() {
		for ; at < len(ids); at++ {
			name := reply.Calls[at].Name
			skipped := "[Tool execution cancelled — " + name + " was skipped due to user interrupt]"
			a.server.sessions.record(a.session, row{Role: "tool", Content: skipped, ToolCallID: ids[at], ToolName: name})
		}
		if ctx.Err() == nil {
			a.readSteers("steer")
		}
	})
}

// readSteers shows the model the steers that have come. Durable stores each as a row of the given kind.
// It needs the server's lock.
func (a *agent) readSteers(kind string) {
	if a.run.gen == Durable {
		for _, steer := range a.run.unreadSteers {
			a.server.sessions.record(a.session, row{Role: "user", Content: steer, DisplayKind: kind})
		}
	}
	a.prompt.Steers, a.run.unreadSteers = slices.Concat(a.prompt.Steers, a.run.unreadSteers), nil
}

// takeLateSteer reports whether a steer came after the last tool. It then becomes a second turn of the same run.
func (a *agent) takeLateSteer() (late bool) {
	a.step(func() {
		late = len(a.run.unreadSteers) > 0
		a.readSteers("")
	})
	return late
}

// runBatch reports every start, runs the calls side by side, then reports every completion.
func (a *agent) runBatch(ctx context.Context, calls []Call, ids []string) {
	for i, c := range calls {
		a.step(func() {
			a.emitToolEvent("tool.started", ids[i], object{"tool": a.toolName(c), "preview": preview(c)})
		})
	}
	results := make([]result, len(calls))
	var running sync.WaitGroup
	for i, c := range calls {
		running.Go(func() { results[i] = a.call(ctx, c) })
	}
	running.Wait()
	for i, c := range calls {
		text := llmtest.Encode(results[i].body)
		a.prompt.ToolResults = append(a.prompt.ToolResults, text)
		event := object{"tool": a.toolName(c), "duration": 0.001, "error": results[i].failed}
		if a.run.gen >= Modern {
			event["preview"] = text[:min(len(text), previewBytes)]
		}
		a.step(func() { a.emitToolEvent("tool.completed", ids[i], event) })
		// The row follows its event, so a client that reads at once can miss it.
		a.step(func() {
			a.server.sessions.record(a.session, row{Role: "tool", Content: text, ToolCallID: ids[i], ToolName: c.Name})
		})
	}
}

func (a *agent) emitToolEvent(event, id string, fields object) {
	if a.run.gen >= Modern {
		fields["tool_call_id"] = id
	}
	a.run.emit(event, fields)
}

func (a *agent) finish(status string, outcome object) {
	r := a.run
	a.step(func() {
		if r.Stopped {
			status, outcome = "cancelled", object{}
		}
		if status == "completed" {
			outcome["usage"] = object{"input_tokens": a.rounds * InputTokens, "output_tokens": a.rounds * OutputTokens,
				"total_tokens": a.rounds * (InputTokens + OutputTokens)}
		}
		if len(r.unreadSteers) > 0 {
			outcome["pending_steer"] = strings.Join(r.unreadSteers, "\n")
		}
		r.emit("run."+status, outcome)
		r.setStatus(status, "")
		r.finished, r.outcome = true, outcome
		r.wake()
		r.release()
		a.server.active--
	})
}
