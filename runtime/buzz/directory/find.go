package directory

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrUnknownChannel means that none of some channels has a name or an id.
var ErrUnknownChannel = errors.New("none has that name")

// ChannelName returns a channel's name or id as a person typed it, without the # and the spaces around it.
func ChannelName(typed string) string { return strings.TrimPrefix(strings.TrimSpace(typed), "#") }

// isCalled takes the result of [ChannelName]. A direct message goes only by its id.
func (c Channel) isCalled(name string) bool {
	return name != "" && (strings.EqualFold(name, string(c.ID)) || !c.DM && strings.EqualFold(name, c.Name))
}

// Find returns the one channel that a person means by a name, in any case, or by an id. An id wins over
// another channel's name. The error is [ErrUnknownChannel], or lists the ids of those that share the name.
func Find(channels []Channel, typed string) (Channel, error) {
	var found Channel
	var ids []string
	name := ChannelName(typed)
	for _, c := range channels {
		if string(c.ID) == name {
			return c, nil
		} else if c.isCalled(name) {
			found, ids = c, append(ids, string(c.ID))
		}
	}
	switch len(ids) {
	case 0:
		return Channel{}, ErrUnknownChannel
	case 1:
		return found, nil
	}
	return Channel{}, fmt.Errorf("several are called %q, so give one of their ids: %s", name, strings.Join(ids, ", "))
}

// WithoutDMs returns those of the channels that are no direct messages. An agent that is in no channel
// still has the one with its owner.
func WithoutDMs(channels []Channel) []Channel {
	return slices.DeleteFunc(slices.Clone(channels), func(c Channel) bool { return c.DM })
}
