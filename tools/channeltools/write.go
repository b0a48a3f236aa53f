package channeltools

import (
	"context"
	"errors"
	"strings"

	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/tools"
)

type receipt struct {
	Status string   `json:"status"`
	ID     nostr.ID `json:"id"`
	Queued bool     `json:"queued,omitempty"`
	Note   string   `json:"note,omitempty"`
}

// receiptOf counts a queued event as a success, since a model answers an error by sending again.
func receiptOf(id nostr.ID, err error) (receipt, error) {
	if errors.Is(err, channel.ErrQueued) {
		return receipt{Status: tools.StatusOK, ID: id, Queued: true, Note: channel.ErrQueued.Error()}, nil
	}
	return receipt{Status: tools.StatusOK, ID: id}, err
}

type replyArgs struct {
	ReplyTo nostr.ID `json:"reply_to,omitempty" jsonschema_description:"Any message of the thread to post in. Leave it out for the channel's top level."`
}

type postArgs struct {
	Text string `json:"text" jsonschema_description:"Markdown. @Name notifies that member."`
	replyArgs
}

func postMessage(ctx context.Context, client *channel.Client, args postArgs) (receipt, error) {
	return receiptOf(client.Post(ctx, channel.Post{Text: args.Text, ReplyTo: args.ReplyTo}))
}

type messageArgs struct {
	MessageID nostr.ID `json:"message_id" jsonschema_description:"The message's id, 64 hex digits."`
}

type reactArgs struct {
	messageArgs
	Emoji string `json:"emoji" jsonschema_description:"One emoji, such as 👍."`
}

func react(ctx context.Context, client *channel.Client, args reactArgs) (receipt, error) {
	emoji := strings.TrimSpace(args.Emoji)
	if emoji == "" {
		return receipt{}, errors.New("the emoji is empty")
	}
	return receiptOf(client.React(ctx, args.MessageID, emoji))
}

type editArgs struct {
	messageArgs
	Text string `json:"text" jsonschema_description:"The whole new text."`
}

func editMessage(ctx context.Context, client *channel.Client, args editArgs) (receipt, error) {
	if strings.TrimSpace(args.Text) == "" {
		return receipt{}, errors.New("the text is empty; delete_message removes a message")
	}
	return receiptOf(client.Edit(ctx, args.MessageID, args.Text))
}

func deleteMessage(ctx context.Context, client *channel.Client, args messageArgs) (receipt, error) {
	return receiptOf(client.Delete(ctx, args.MessageID))
}

type diffArgs struct {
	Diff        string `json:"diff" jsonschema_description:"A unified diff of at most 60 KiB."`
	Repo        string `json:"repo" jsonschema_description:"The repository's http or https URL."`
	Commit      string `json:"commit" jsonschema_description:"The commit's hash, at least 7 hex digits."`
	File        string `json:"file,omitempty" jsonschema_description:"The path, if the diff is of one file."`
	Description string `json:"description,omitempty" jsonschema_description:"One line on what changed."`
	replyArgs
}

func postDiff(ctx context.Context, client *channel.Client, args diffArgs) (receipt, error) {
	if strings.TrimSpace(args.Diff) == "" {
		return receipt{}, errors.New("the diff is empty")
	}
	return receiptOf(client.PostDiff(ctx, channel.Diff{
		Text: args.Diff, Repo: args.Repo, Commit: args.Commit, File: args.File, Description: args.Description, ReplyTo: args.ReplyTo,
	}))
}

type canvasArgs struct {
	Text string `json:"text" jsonschema_description:"The whole new document, in Markdown."`
}

func writeCanvas(ctx context.Context, client *channel.Client, args canvasArgs) (receipt, error) {
	return receiptOf(client.SetCanvas(ctx, args.Text))
}
