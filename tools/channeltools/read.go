package channeltools

import (
	"context"
	"errors"
	"strings"

	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/tools"
)

// membersPerPage keeps the roll of a large channel to about 30 KB a call.
const membersPerPage = 200

type threadArgs struct {
	MessageID nostr.ID `json:"message_id,omitempty" jsonschema_description:"Any message of the thread. Leave it out for the thread that you were asked in."`
	pageArgs
}

func readThread(ctx context.Context, client *channel.Client, args threadArgs) (page, error) {
	return args.read(func(limit int, until nostr.Timestamp) ([]channel.Message, error) {
		return client.Thread(ctx, args.MessageID, limit, until)
	})
}

func readChannel(ctx context.Context, client *channel.Client, args pageArgs) (page, error) {
	return args.read(func(limit int, until nostr.Timestamp) ([]channel.Message, error) {
		return client.Recent(ctx, limit, until)
	})
}

type searchArgs struct {
	Query string `json:"query" jsonschema_description:"The words to look for."`
	limitArgs
}

// searchChannel has no pages, since the relay ranks by relevance.
func searchChannel(ctx context.Context, client *channel.Client, args searchArgs) (page, error) {
	if strings.TrimSpace(args.Query) == "" {
		return page{}, errors.New("the query is empty")
	}
	found, err := client.Search(ctx, args.Query, args.limit())
	result := page{Status: tools.StatusOK, Messages: newest(found, args.limit())}
	if len(found) >= args.limit() || len(result.Messages) < len(found) {
		result.Note = "More messages may match. Narrow the query to see them."
	}
	return result, err
}

type membersArgs struct {
	Offset int `json:"offset,omitempty" jsonschema_description:"The next_offset of an earlier result."`
}

type member struct {
	Name   string       `json:"name,omitempty"`
	Handle string       `json:"handle,omitempty"`
	Key    nostr.PubKey `json:"key"`
	Agent  bool         `json:"agent,omitempty"`
}

type memberList struct {
	Status     string   `json:"status"`
	Total      int      `json:"total"`
	Members    []member `json:"members"`
	NextOffset int      `json:"next_offset,omitempty"`
}

func listMembers(ctx context.Context, client *channel.Client, args membersArgs) (memberList, error) {
	people, err := client.Members(ctx)
	result := memberList{Status: tools.StatusOK, Total: len(people), Members: []member{}}
	start := min(max(args.Offset, 0), len(people))
	end := min(start+membersPerPage, len(people))
	for _, p := range people[start:end] {
		result.Members = append(result.Members, member{p.Name, p.Handle, p.Key, p.Agent})
	}
	if end < len(people) {
		result.NextOffset = end
	}
	return result, err
}

type canvas struct {
	Status string `json:"status"`
	Text   string `json:"text"`
}

// readCanvas returns all of it, which the relay bounds, since a write replaces all of it.
func readCanvas(ctx context.Context, client *channel.Client, _ struct{}) (canvas, error) {
	text, err := client.Canvas(ctx)
	return canvas{tools.StatusOK, text}, err
}
