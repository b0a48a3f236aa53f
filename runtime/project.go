package runtime

import "context"

// Project is the directory that a session's user is working in.
type Project interface {
	// Lend makes the project available to one turn, as far as that is possible. Its work ends with ctx.
	Lend(ctx context.Context, turn Borrower) Loan
}

// Borrower is the part of a turn's [Observer] through which a project shows its work and asks for approval.
type Borrower interface {
	Emit(Event)
	Approve(ctx context.Context, a Approval) bool
}

// Loan is what a [Project] gives to one turn. Any field may be empty.
type Loan struct {
	// Instruction tells the model how to reach the project. It is the same on every turn.
	Instruction string
	// Note tells the model what holds only for this turn.
	Note string
	// Tools are for a backend that runs the tool loop itself.
	Tools []Tool
	// Watch is given each report of a tool call, one at a time, and returns what the user is shown
	// instead, if anything. It must not call the [Borrower].
	Watch func(ToolCall) (shown ToolCall, show bool)
	// End takes the project back, and returns when its work has stopped.
	End func()
}

// borrow adds the front end's project, if it has one, to a request. It returns the function that ends the loan.
func (o *observer) borrow(ctx context.Context, req *Request) (end func()) {
	if o.opts.Project == nil {
		return func() {}
	}
	loan := o.opts.Project.Lend(ctx, o)
	req.Detail = true // a project may need a call's arguments to recognise it
	o.mu.Lock()
	o.watch = loan.Watch
	o.mu.Unlock()
	if loan.Instruction != "" {
		req.Instructions += "\n\n" + loan.Instruction
	}
	req.Input = req.Input.WithNote(loan.Note)
	if loan.Tools != nil {
		req.Tools = req.Tools.with(loan.Tools)
	}
	if loan.End == nil {
		return func() {}
	}
	return loan.End
}

// with returns a toolbox that has some more tools. The receiver may be nil.
func (t Toolbox) with(more []Tool) Toolbox {
	return func(ctx context.Context) (all []Tool, err error) {
		if t != nil {
			all, err = t(ctx)
		}
		return append(all, more...), err
	}
}
