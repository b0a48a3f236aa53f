// Package channeltools gives a model the tools with which to read and write one Buzz channel.
package channeltools

import (
	"context"
	"errors"

	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/tools"
)

// A definition makes one tool for a client.
type definition func(*channel.Client) *tools.Tool

func define[A, R any](name, description string, fn func(context.Context, *channel.Client, A) (R, error)) definition {
	return func(client *channel.Client) *tools.Tool {
		return tools.New(name, description, func(ctx context.Context, args A) (R, error) { return fn(ctx, client, args) })
	}
}

const postTool = "post_message"

func definitions() []definition {
	return []definition{
		define("read_thread", "Read a thread of this channel: its newest messages, oldest first.", readThread),
		define("read_channel", "Read this channel's newest messages, replies included, oldest first.", readChannel),
		define("search_channel", "Find this channel's messages that contain some words.", searchChannel),
		define("list_members", "List the people and agents in this channel.", listMembers),
		define(postTool, "Post an extra message in this channel. Your final answer is posted for you: do not send it with this.", postMessage),
		define("react", "Put an emoji on a message.", react),
		define("edit_message", "Replace the text of a message that you wrote.", editMessage),
		define("delete_message", "Delete a message that you wrote.", deleteMessage),
		define("post_diff", "Post a unified diff, which Buzz shows as a code change.", postDiff),
		define("read_canvas", "Read the canvas, this channel's shared Markdown document.", readCanvas),
		define("write_canvas", "Replace the whole canvas. Read it first, so as to keep what others wrote.", writeCanvas),
	}
}

// Bound returns the tools of one client.
func Bound(client *channel.Client) []*tools.Tool {
	var bound []*tools.Tool
	for _, def := range definitions() {
		bound = append(bound, def(client))
	}
	return bound
}

var errNoToken = errors.New(`the argument "token" is missing: pass the one from your instructions`)

// JobCheck fails unless it is a scheduled job that is calling a tool with a text.
type JobCheck func(ctx context.Context, tool, text string) error

// ByToken returns the tools for callers with no identity, each of which takes the token of a
// conversation with a running turn. Without one, all that works is a job's post to the top level of the
// channel home, a name or an id, unless that is "". A wrong token never counts as none.
func ByToken(channels *channel.Opener, home string, checkJob JobCheck) []*tools.Tool {
	var offered []*tools.Tool
	for _, def := range definitions() {
		shown := def(nil)
		token := tools.Selector{Name: "token", Description: "This conversation's token, from your instructions.", Required: true}
		if shown.Name() == postTool && home != "" {
			token.Description += " Only a scheduled job leaves this out, and posts to the home channel."
			token.Required = false
		}
		token.Select = func(ctx context.Context, value string) (*tools.Tool, error) {
			switch {
			case value != "":
				client, err := channels.ForToken(value)
				return def(client), err
			case token.Required:
				return nil, errNoToken
			}
			client, err := channels.OpenForModel(ctx, home)
			return define(postTool, "", checkJob.post)(client), err
		}
		offered = append(offered, shown.SelectedBy(token))
	}
	return offered
}

func (checkJob JobCheck) post(ctx context.Context, client *channel.Client, args postArgs) (receipt, error) {
	if args.ReplyTo != "" {
		return receipt{}, errors.New("without a token a message can only go to the top level of the home channel: leave out reply_to")
	}
	if err := checkJob(ctx, postTool, args.Text); err != nil {
		return receipt{}, err
	}
	return postMessage(ctx, client, args)
}

// Shown returns the tools of [ByToken] for a process that only lists them, and passes their calls on. They
// look as they do with a home channel, since one may be set at any time.
func Shown() []*tools.Tool { return ByToken(nil, "any", nil) }
