package channeltools

import (
	"fmt"

	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/tools"
)

const (
	defaultMessages = 30
	// maxMessages and maxPageText keep one call from filling the model's context.
	maxMessages = 100
	maxPageText = 40 << 10
	// maxSkip keeps a query within the 1,000 events that the relay returns for one.
	maxSkip = 800
)

type limitArgs struct {
	Limit int `json:"limit,omitempty" jsonschema_description:"How many messages: 30 by default, 100 at most."`
}

func (a limitArgs) limit() int {
	if a.Limit <= 0 {
		return defaultMessages
	}
	return min(a.Limit, maxMessages)
}

type pageArgs struct {
	limitArgs
	Cursor string `json:"cursor,omitempty" jsonschema_description:"The next_cursor of an earlier result, for the messages before those."`
}

type page struct {
	Status     string            `json:"status"`
	Messages   []channel.Message `json:"messages"`
	NextCursor string            `json:"next_cursor,omitempty"`
	Note       string            `json:"note,omitempty"`
}

// cursorFormat holds a second, and how many of its messages have been shown. A time alone would
// lose or repeat the messages that share a second.
const cursorFormat = "%d-%d"

// read returns one page from fetch, which gives the newest messages up to a time, oldest first.
func (a pageArgs) read(fetch func(limit int, until nostr.Timestamp) ([]channel.Message, error)) (page, error) {
	var until nostr.Timestamp
	var skip int
	if a.Cursor != "" {
		if _, err := fmt.Sscanf(a.Cursor, cursorFormat, &until, &skip); err != nil || until <= 0 || skip < 0 || skip > maxSkip {
			return page{}, fmt.Errorf("%.40q is not the next_cursor of a result", a.Cursor)
		}
	}
	found, err := fetch(skip+a.limit()+1, until)
	end := len(found)
	for end > 0 && len(found)-end < skip && found[end-1].Time.Unix() == int64(until) {
		end--
	}
	result := page{Status: tools.StatusOK, Messages: newest(found[:end], a.limit())}
	if start := end - len(result.Messages); start > 0 {
		second, shown := found[start].Time.Unix(), 0
		for _, m := range found[start:] {
			if m.Time.Unix() == second {
				shown++
			}
		}
		result.NextCursor = fmt.Sprintf(cursorFormat, second, shown)
	}
	return result, err
}

// newest returns as many of the last messages as fit on a page. None is cut, so the last one
// always fits.
func newest(messages []channel.Message, limit int) []channel.Message {
	size := 0
	for n := range len(messages) {
		size += len(messages[len(messages)-1-n].Text)
		if n == limit || n > 0 && size > maxPageText {
			return messages[len(messages)-n:]
		}
	}
	return messages
}
