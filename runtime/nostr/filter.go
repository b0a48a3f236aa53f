package nostr

import "slices"

// Filter is a NIP-01 filter. Empty fields do not restrict.
type Filter struct {
	IDs      []ID        `json:"ids,omitempty"`
	Authors  []PubKey    `json:"authors,omitempty"`
	Kinds    []Kind      `json:"kinds,omitempty"`
	Channels []ChannelID `json:"#h,omitempty"`
	Refs     []ID        `json:"#e,omitempty"`
	Mentions []PubKey    `json:"#p,omitempty"`
	Subjects []ChannelID `json:"#d,omitempty"` // the channels that metadata events describe
	Since    Timestamp   `json:"since,omitempty"`
	Until    Timestamp   `json:"until,omitempty"`
	Limit    int         `json:"limit,omitempty"`
	Search   string      `json:"search,omitempty"`
}

// Matches reports whether e passes every field but Limit and Search, which only a relay can apply.
func (f *Filter) Matches(e *Event) bool {
	return among(f.IDs, e.ID) && among(f.Authors, e.PubKey) && among(f.Kinds, e.Kind) &&
		(len(f.Channels) == 0 || slices.Contains(f.Channels, e.Channel())) && tagged(e, "e", f.Refs) && tagged(e, "p", f.Mentions) &&
		tagged(e, "d", f.Subjects) && e.CreatedAt >= f.Since && (f.Until == 0 || e.CreatedAt <= f.Until)
}

func among[T comparable](allowed []T, v T) bool {
	return len(allowed) == 0 || slices.Contains(allowed, v)
}

func tagged[T ~string](e *Event, name string, allowed []T) bool {
	return len(allowed) == 0 || slices.ContainsFunc(allowed, func(v T) bool { return e.Tags.Has(name, string(v)) })
}
