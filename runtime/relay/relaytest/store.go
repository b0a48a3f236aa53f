package relaytest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"buzz-hermes-acp/runtime/nostr"
)

// record is an event and what the relay derived from it.
type record struct {
	nostr.Event
	arrival int
	channel nostr.ChannelID // "" for a global event
	depth   int             // in its thread
	removed bool            // deleted or replaced
}

// compareOrder orders records oldest first: the reverse of the relay's order, which is by time
// descending and then by id ascending.
func compareOrder(a, b *record) int {
	return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(b.ID, a.ID))
}

// term is something by which records are looked up: a field and its value.
type term struct{ field, value string }

// store keeps every event, ephemeral ones too. It is guarded by the state's mutex.
type store struct {
	byID  map[nostr.ID]*record
	index map[term][]*record // each sorted by compareOrder; the zero term lists everything
}

func newStore() store {
	return store{byID: map[nostr.ID]*record{}, index: map[term][]*record{}}
}

func (s *store) add(rec *record) {
	rec.arrival = len(s.byID)
	s.byID[rec.ID] = rec
	terms := []term{{}, {"id", string(rec.ID)}, {"author", string(rec.PubKey)},
		{"kind", strconv.Itoa(int(rec.Kind))}, {"h", string(rec.channel)}}
	for _, tag := range rec.Tags {
		if len(tag.At(0)) == 1 {
			terms = append(terms, term{tag.At(0), tag.At(1)})
		}
	}
	for _, t := range terms {
		if i, listed := slices.BinarySearchFunc(s.index[t], rec, compareOrder); !listed {
			s.index[t] = slices.Insert(s.index[t], i, rec)
		}
	}
}

// get returns an event that is still there, or nil.
func (s *store) get(id nostr.ID) *record {
	if rec := s.byID[id]; rec != nil && !rec.removed {
		return rec
	}
	return nil
}

func (s *store) remove(id nostr.ID) {
	if rec := s.byID[id]; rec != nil {
		rec.removed = true
	}
}

// candidates returns the shortest set of lists that holds every match of f.
func (s *store) candidates(f nostr.Filter) [][]*record {
	kinds := make([]string, len(f.Kinds))
	for i, k := range f.Kinds {
		kinds[i] = strconv.Itoa(int(k))
	}
	best, fewest := [][]*record{s.index[term{}]}, len(s.byID)
	for _, terms := range [][]term{termsOf("id", f.IDs), termsOf("author", f.Authors), termsOf("kind", kinds),
		termsOf("h", f.Channels), termsOf("e", f.Refs), termsOf("p", f.Mentions), termsOf("d", f.Subjects)} {
		lists, size := make([][]*record, len(terms)), 0
		for i, t := range terms {
			lists[i] = s.index[t]
			size += len(lists[i])
		}
		if len(terms) > 0 && size < fewest {
			best, fewest = lists, size
		}
	}
	return best
}

func termsOf[T ~string](field string, values []T) []term {
	terms := make([]term, len(values))
	for i, v := range values {
		terms[i] = term{field, string(v)}
	}
	return terms
}

// newest returns up to limit records that match f and pass keep, in the relay's order.
func (s *store) newest(f nostr.Filter, limit int, keep func(*record) bool) []*record {
	var found []*record
	for _, list := range s.candidates(f) {
		for i, taken := len(list)-1, 0; i >= 0 && taken < limit && list[i].CreatedAt >= f.Since; i-- {
			if list[i].matches(f) && keep(list[i]) {
				found = append(found, list[i])
				taken++
			}
		}
	}
	slices.SortFunc(found, func(a, b *record) int { return compareOrder(b, a) })
	found = slices.Compact(found)
	return found[:min(limit, len(found))]
}

// inspect returns the matches in order of arrival, for a test to look at. A filter by channel
// leaves out the channel's metadata and list of members.
func (s *store) inspect(f nostr.Filter, withRemoved bool) []nostr.Event {
	found := s.newest(f, len(s.byID), func(rec *record) bool {
		return (withRemoved || !rec.removed) && (len(f.Kinds) > 0 || !isEphemeral(rec.Kind)) &&
			(len(f.Channels) == 0 || !isAddressable(rec.Kind))
	})
	slices.SortFunc(found, func(a, b *record) int { return a.arrival - b.arrival })
	return eventsOf(found)
}

func eventsOf(records []*record) []nostr.Event {
	events := make([]nostr.Event, len(records))
	for i, rec := range records {
		events[i] = rec.Event
	}
	return events
}

// matches lets an event without an h tag count as part of the channel it was filed under.
func (rec *record) matches(f nostr.Filter) bool {
	if rec.Channel() == "" && slices.Contains(f.Channels, rec.channel) {
		f.Channels = nil
	}
	return f.Matches(&rec.Event) && (f.Search == "" || rec.hasAllWords(f.Search))
}

// hasAllWords searches for whole words in any case, in the kinds that the relay indexes.
func (rec *record) hasAllWords(query string) bool {
	words := func(s string) []string {
		return strings.FieldsFunc(strings.ToLower(s), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) })
	}
	indexed := rec.Kind == nostr.KindProfile || rec.Kind != nostr.KindDiff && slices.Contains(nostr.MessageKinds(), rec.Kind)
	has := words(rec.Content)
	return indexed && !slices.ContainsFunc(words(query), func(w string) bool { return !slices.Contains(has, w) })
}

func isEphemeral(k nostr.Kind) bool   { return k >= 20000 && k < 30000 }
func isAddressable(k nostr.Kind) bool { return k >= 30000 && k < 40000 }
func isReplaceable(k nostr.Kind) bool {
	return k == nostr.KindProfile || k == 3 || k >= 10000 && k < 20000 || isAddressable(k)
}
